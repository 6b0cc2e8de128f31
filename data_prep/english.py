"""What the miner knows of English: the connectives, their look-alikes, and the classes of common words.

Phrases are parted by `|`, since they become regular expressions. Letter case makes no difference.
"""

# These join two equals, and the edge keeps the text's order: "A, so B" and "A. So B" are (A, Result, B).
CONJUNCTIONS = {
    "Precedence": "then",
    "Result": "so that|so|therefore|thus|hence|which is why",
    "Contrast": "but|however|(?:^|(?<=, ))yet",
    "Conjunction": "and",
    "Alternative": "or else|or|otherwise",
}
# These do the same, but only at the start of a sentence or after a comma or "and": not "she later left".
ADVERBS = {
    "Precedence": "afterwards?|after that|after this|later on|later(?: that \\w+| in the \\w+)?|finally"
    "|eventually|in the end|at last|subsequently|next(?=,)|soon(?: after(?:wards?)?(?= ?,))?"
    "|the (?:next|following) (?:day|morning|night|week|month|year)"
    "|(?:\\w+ ){1,3}(?:second|moment|minute|hour|day|week|month|year|while)s? later",
    "Succession": "before that|before this|beforehand|previously|earlier(?= ?,)",
    "Synchronous": "meanwhile|in the meantime|at the same time",
    "Reason": "(?:this|that|it)(?: is| was| ?'s) because",
    "Result": "as a result|consequently|because of (?:this|that)|for (?:this|that) reason"
    "|(?:this|that)(?: is| was| ?'s) why",
    "Contrast": "nevertheless|nonetheless|even so|despite (?:this|that)|on the other hand|in contrast",
    "Conjunction": "also|moreover|furthermore|in addition|additionally",
    "Alternative": "alternatively",
}
# These open the edge's tail, wherever it stands: "A because B" and "Because B, A" are (A, Reason, B).
SUBORDINATORS = {
    "Precedence": "before|until|till",
    "Succession": "after|once|as soon as",
    "Synchronous": "while|whilst|when|^as",  # later in a sentence, "as" means "because" or "like" as often
    "Reason": "because|now that|(?:^|(?<=, ))since",  # "I have known him since we met" gives no reason
    "Condition": "if|as long as|so long as|provided that",
    "Contrast": "whereas",
    "Alternative": "unless",
    "Concession": "although|even though|though|even if",
}

# In these phrases a connective's word joins no events, though a subject and a verb may follow it.
LOOK_ALIKES = [
    "so (?:much(?: so)?|many|few|little|far|long(?! as)|very|\\w+ly)",  # "so many people came"
    "(?:is|was|were|are|do|did|done|think|thought|hope|said|say|or|not) so",  # "he did so he said"
    "^so ?,",  # "So, I have news" only changes the subject
    "(?:back|by|since|until|till|just|right|even|only|now and) then",
    "(?:a|the) while|at once|(?:as|what|even as) (?:if|though|when)|not (?:just |only )?because",
    r"because of(?! th(?:is|at)\b)",  # "because of the help he got"
    "so (?:that )?\\w+ (?:can|could|would)(?! ?n[o'’]t)",  # "so he could eat" is a purpose, not a result
    "as soon as \\w+ (?:can|could)",
    # "she asked if he was ill" reports a question.
    "(?:ask|wonder|check|know|knew|see|sure|unsure|tell|decide|remember|forg[eo]t|care|matter|mind|idea"
    "|doubt|out)(?:s|d|ed|ing)?(?: me| you| him| her| us| them| \\w+self)? if",
    "ask(?:s|ed|ing)? (?:\\w+ ){1,3}if",
    "(?:ask|wonder|know|knew|sure|remember|recall|forg[eo]t|hate|love|like)(?:s|d|ed|ing)?(?: it)? when",
    "(?:days?|times?|moments?) when",
    # "she said that Tom and I left" has two in one subject.
    "(?:^|, |(?:that|think|thought|when|so|but|and|because|as|day|night) )(?:(?:my|the) (?:\\w+ )?)?\\w+"
    " and(?= (?:i|my|(?-i:[A-Z]\\w+)) )",
    "and (?:an?|the|some) (?:\\w+ ){1,2}(?:made|filled|covered) (?:by|of|from|with|in)",  # no verb of theirs
]

ABBREVIATIONS = "mr mrs ms dr prof st mt jr sr vs e.g i.e".split()

# The verbs that need a list: a word that ends in -ed is taken for one anyway.
AUXILIARIES = """am is are was were has have had do does did will would can could shall should may might must
    cannot isn aren wasn weren hasn haven hadn don doesn didn wouldn couldn shouldn ca wo 'm 're 've 'd 'll"""
IRREGULAR_PASTS = """arose ate awoke beat became began bent bet bit bled blew bought broke brought built burnt
    burst came caught chose clung cost crept cut dealt drank dreamt drew drove dug fed fell felt fled flew
    flung forbade forgave forgot fought found froze gave got grew heard held hid hit hung hurt kept knelt knew
    laid lay leapt learnt led left lent let lit lost made meant met mistook overate overcame overheard
    overslept overtook paid put quit ran rang read rode rose said sang sank sat saw sent set shone shook shot
    shrank shut slept slid snuck sold sought spat sped spent spilt split spoke sprang spread spun stank stole
    stood struck stuck stung swam swept swore swung taught thought threw told took tore understood went wept
    withdrew woke won wore wrote"""
COMMON_VERBS = """absorb add affect agree allow appear arrive ask bark become begin believe boil break bring
    build burn buy call carry catch cause change climb close collapse come contain continue cook crack crash
    create cry decide decrease depend destroy develop die disappear drink drive drop dry earn eat end enjoy
    enter escape evaporate expand explode fail fall feel fill find finish flood flow fly follow forget freeze
    get give go grow happen hate hear heat help hold hope improve include increase keep kill know laugh lead
    leak learn leave like listen live look lose love lower make mean meet melt miss move need notice occur
    offer open overheat own pass pay play prefer prevent produce provide pull push rain raise reach realize
    receive reduce release remain remember require return ring rise run rust save say see seem sell send shine
    shrink sing sink sit sleep slip smell smile snow sound speak spend stand start stay stop succeed suffer
    survive swim take talk taste teach tell think throw travel try turn understand use visit wait wake walk
    want wash watch wear wilt win wish work worry write"""

# A letter for each class of word, so that the shape of a clause can be a regular expression.
CLASSES = {
    "V": f"{AUXILIARIES} {IRREGULAR_PASTS}",  # a verb that can follow any subject
    "B": COMMON_VERBS,  # a verb's base form, which follows a plural
    "I": "i he she we they",  # a pronoun that can only be a subject
    "O": """it you this that these those there everyone everybody everything someone somebody something nobody
        nothing anyone anything none mine""",  # another pronoun
    "D": "a an the my your his her its our their no every",  # a determiner
    "Q": "some any each all both most many several another one two three four five few other",  # or a subject
    "A": """not never always often sometimes also just still already even soon now then again almost ever only
        very too maybe perhaps instead today tonight tomorrow yesterday here somehow anyway once first
        later luckily suddenly unfortunately fortunately sadly thankfully finally eventually recently usually
        actually apparently hopefully well yes oh""",  # an adverb, as is a word that ends in -ly
    "P": """of in on at by for with from to into about over under during through without near around after
        before upon despite since until last next""",  # a preposition, or another word that opens a phrase
    "X": """and or but so yet except if because when while although though unless as than who whom whose which
        what where why how whether me him us them be been being named""",  # never part of a simple subject
    "n": "bed red shed speed seed weed sled hundred family lily belly jelly bully fly ally rally july thing",
    "'": "'s",
    ",": ",",
}

# An event cannot end on one of these, as the "that is" of "that is when he left" does.
UNFINISHED = set(
    """a an the my your our their and or but so if because when while that which who as than of is was are
    were 's just only even especially mostly partly mainly probably maybe not shortly immediately
    i he she we they since until unless although""".split()
)
# A clause after one of these is its object: "when he saw | he was late" is no place to cut.
REPORTING = set(
    """saw realized realised noticed knew thought said heard learned discovered found felt decided told sure
    out think know what how where why everything all time""".split()
)
NEVER_A_NAME = {word.title() for letter in "IODQAPX" for word in CLASSES[letter].split()} - {"I"}

"""Where the authors of each public data set offer it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Source:
    url: str
    members: str | None = None  # for an archive: a pattern for how the names of the wanted files end
    sha256: str | None = None

    @property
    def name(self) -> str:
        return self.url.split("/")[-1]


WIQA = "https://public-aristo-processes.s3-us-west-2.amazonaws.com"
SOURCES = {
    "wiqa": [
        Source(f"{WIQA}/wiqa_influence_graphs.jsonl"),
        Source(
            f"{WIQA}/wiqa_dataset_no_explanation_v2/wiqa-dataset-v2-october-2019.zip",
            r"(train|dev|test)\.jsonl",
            "afdab9bc33d814576f76516017f2b39dd101f8770f3f29ab6be2846ff59efb43",
        ),
    ],
    "copa": [
        Source("https://dl.fbaipublicfiles.com/glue/superglue/data/v2/COPA.zip", r"(train|val|test)\.jsonl")
    ],
    "matres": [
        Source("https://github.com/qiangning/MATRES/archive/HEAD.zip", r"(timebank|aquaint|platinum)\.txt"),
        Source(
            "https://github.com/qiangning/StructTempRel-EMNLP17/archive/HEAD.zip",
            r"TempEval3/(Training/TBAQ-cleaned/(TimeBank|AQUAINT)|Evaluation/te3-platinum)/\w[^/]*\.tml",
        ),
    ],
    "conceptnet": [
        Source("https://s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz")
    ],
    "atomic": [
        Source(
            "https://storage.googleapis.com/ai2-mosaic/public/atomic/v1.0/atomic_data.tgz",
            r"v4_atomic_(trn|dev|tst)\.csv",
            "f22779944e6613044d530875dd9592a333be2e3cb83d25493b36bba7c59b2ba9",
        )
    ],
}
BY_HAND = {
    "aser": "get ASER's core graph, KG.db, through https://github.com/HKUST-KnowComp/ASER",
    "storycloze": "ask for the Story Cloze Test through the form at https://cs.rochester.edu/nlp/rocstories/",
}

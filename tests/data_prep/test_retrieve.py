from data_prep.retrieve import BM25


def test_bm25_prefers_rare_words_and_short_texts():
    index = BM25(["i eat a big red apple", "i eat", "i sleep", "apple", "i run", "dog"])
    assert index.top("apple") == ["apple", "i eat a big red apple"]
    assert index.top("i dog", 2) == ["dog", "i eat"]
    assert index.top("a cat") == []

"""Each converter on small files with the form of its download, and invented text."""

import gzip
import json
import re
import tracemalloc
from collections import Counter
from pathlib import Path
from random import Random

import pandas as pd
import pytest

from experiments.convert import main
from experiments.converters import CORPORA
from experiments.converters.reading import sample

AMAZON = [
    *("Clothing_Shoes_and_Jewelry", "Electronics", "Home_and_Kitchen"),
    *("Kindle_Store", "Movies_and_TV"),
]
ARXIV = "arxiv-metadata-oai-snapshot.json"
TWEETS = "training.1600000.processed.noemoticon.csv"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, *lines, encoding="utf-8", end="\n"):
    path = Path("downloads", name)
    path.parent.mkdir(parents=True, exist_ok=True)
    data = "".join(line + end for line in lines).encode(encoding)
    path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)
    return path


def run(corpus, *flags):
    return main([f"--corpus={corpus}", "--data=downloads", "--out=out.parquet", *flags])


def converted(corpus, *flags):
    assert run(corpus, *flags) == 0
    return pd.read_parquet("out.parquet")


def rows(corpus, *flags):
    return sorted(converted(corpus, *flags).itertuples(index=False, name=None))


def review(stars, text):
    return json.dumps({"overall": float(stars), "verified": True, "reviewText": text})


def paper(abstract, categories, day):
    versions = [f"Mon, {day} 23:59:00 GMT", "Sat, 1 Jan 2022 00:00:00 GMT"]
    return json.dumps(
        {
            "categories": categories,
            "abstract": abstract,
            "versions": [{"version": f"v{n}", "created": v} for n, v in enumerate(versions, 1)],
            "update_date": "2022-01-02",
        }
    )


def write_treebank():
    write(
        "sst/datasetSentences.txt",
        "sentence_index\tsentence",
        "1\tA dull cafÃ© , dÃ©jÃ\xa0 vu .",
        "2\t-LRB- It is -RRB- slow .",
        '3\t"Half 1\\/2 | \\* .',
        "4\tFine .",
        "5\tSuperb .",
    )
    write(
        "sst/dictionary.txt",
        *("A dull café , déjà vu .|5", "( It is ) slow .|4", '"Half 1\\/2 | \\* .|3'),
        *("Fine .|0", "Superb .|1", "slow|2"),
    )
    scores = ("0|0.8", "1|0.80556", "2|0.1", "3|0.6", "4|0.4", "5|0.2")
    write("sst/sentiment_labels.txt", "phrase ids|sentiment values", *scores)
    splits = ("1,1", "2,2", "3,3", "4,1", "5,1")
    write("sst/datasetSplit.txt", "sentence_index,splitset_label", *splits)


def write_senti():
    write(
        "Tweets.csv",
        "tweet_id,airline_sentiment,airline,text",
        *('1,negative,Air,"@air late,\nagain"', "2,neutral,Air,when", "3,positive,Air,NA"),
    )
    reviews = (review(stars, f"{stars} stars") for stars in range(1, 6))
    write("Books_5.json.gz", *reviews, '{"overall": 5.0}')
    for name in ("train/pos/0_9", "test/neg/0_2", "train/unsup/0_0", "train/urls_pos"):
        write(f"aclImdb/{name}.txt", f"{name}<br />é", end="")
    for name in ("train/neg", "test/pos"):
        Path("downloads/aclImdb", name).mkdir()
    tweets = ('"0","1","Mon","NO_QUERY","a","olé, ""no"" "', '"4","2","Mon","NO_QUERY","b","yay"')
    write(TWEETS, *tweets, encoding="latin-1")
    write_treebank()


def write_reviews():
    for domain in ("beauty", "book", "electronics", "music"):
        for subset in ("set1", "set2"):
            folder = f"data/small/{domain}"
            write(f"{folder}/{subset}_text.txt", *(f"{domain} {subset}\x85{n}" for n in "12345"))
            write(f"{folder}/{subset}_label.txt", *(f"{n}.0" for n in "12345"))


def test_media_frames():
    codes = {"Tax": 1.2, "Misc": 15.2, "Life": 10, "None": None, "Zero": 0, "Off": 16.2}
    articles = {
        f"Immigration1.0-{n}": {
            "text": f"IMM-{n}\n\nPRIMARY\n\n{title}\n\nBody",
            "primary_frame": c,
        }
        for n, (title, c) in enumerate(codes.items())
    }
    write("immigration_labeled.json", json.dumps(articles))
    write("immigration_test_sets.json", '{"primary_frame": []}')
    write("tobacco.json", json.dumps({"a": {"text": "No\n\nid\n\nhere", "primary_frame": 9.2}}))
    assert rows("mfc") == [
        ("Life\n\nBody", "Quality of Life", "immigration"),
        ("Misc\n\nBody", "Other", "immigration"),
        ("No\n\nid\n\nhere", "Health and Safety", "tobacco"),
        ("Tax\n\nBody", "Economic", "immigration"),
    ]


def test_media_frames_as_the_makers_scripts_write_them(capsys):
    def article(title, *coders, irrelevant=0):
        framing = {
            f"coder{n}": [{"code": c, "start": 0, "end": 1} for c in codes]
            for n, codes in enumerate(coders)
        }
        annotations = {"framing": framing, "tone": {"coder0": [{"code": 17.35}]}}
        return {
            "text": f"Tob-1\n\nPRIMARY\n\n{title}",
            "irrelevant": irrelevant,
            "annotations": annotations,
        }

    articles = [
        article("Lone", [1.0, 1.1, 10.2]),
        article("Most", [9.2, 1.0], [1.2], [9.2]),
        article("Tie", [1.2], [9.2]),
        article("Spans", [1.0]),
        article("Off", [1.2], irrelevant=1),
    ]
    write("clone/output/smoking.json", json.dumps(dict(enumerate(articles))))
    write("clone/output/abortion.json", "{}")
    write("clone/annotations/smoking.json", json.dumps({"a": {"annotations": {}}}))
    assert rows("mfc") == [
        ("Lone", "Quality of Life", "tobacco"),
        ("Most", "Health and Safety", "tobacco"),
    ]
    said = capsys.readouterr()
    assert "2 of 5 rows" in said.out
    assert re.search(r"Not found: .*immigration.json.*\n.*Not read.*abortion.json", said.err)


def test_arxiv_dates_a_paper_by_its_first_version():
    write(
        ARXIV,
        paper("a", "math.CO cs.LG cs.AI", "31 Dec 2008"),
        paper("b", "cs.AI", "1 Jan 2009"),
        paper("c", "cs.CL", "31 Dec 2014"),
        paper("d", "cs.CV", "1 Jan 2015"),
        paper("e", "cs.NE", "31 Dec 2018"),
        paper("f", "cs.SI", "1 Jan 2019"),
        paper("g", "cs.SI", "31 Mar 2021"),
        paper("too late", "cs.SI", "1 Apr 2021"),
        paper("elsewhere", "cs.RO", "1 Jan 2019"),
    )
    assert rows("arxiv") == [
        ("a", "upto2008", "cs.LG"),
        ("b", "2009-2014", "cs.AI"),
        ("c", "2009-2014", "cs.CL"),
        ("d", "2015-2018", "cs.CV"),
        ("e", "2015-2018", "cs.NE"),
        ("f", "2019after", "cs.SI"),
        ("g", "2019after", "cs.SI"),
    ]


def test_amazon_keeps_a_seeded_share():
    for category in AMAZON:
        reviews = (
            f'{{"overall": {n % 5 + 1}.0, "reviewText": "{category} {n}"}}' for n in range(10_000)
        )
        write(f"{category}_5.json.gz", *reviews)
    table = converted("amazon")
    assert 70 < len(table) < 130  # 100 are expected, with a standard deviation of 10.
    labels = ["negative", "neutral", "neutral", "neutral", "positive"]
    for text, label, domain in table.itertuples(index=False):
        category, number = text.split()
        assert (label, domain) == (labels[int(number) % 5], category)
    assert table.equals(converted("amazon", "--seed=0"))
    assert not table.equals(converted("amazon", "--seed=1"))


def test_senti():
    write_senti()
    assert rows("senti") == [
        ("( It is ) slow .", "negative", "sst"),
        ("1 stars", "negative", "amazon_books"),
        ("2 stars", "negative", "amazon_books"),
        ("4 stars", "positive", "amazon_books"),
        ("5 stars", "positive", "amazon_books"),
        ("@air late,\nagain", "negative", "airline"),
        ("A dull café , déjà vu .", "negative", "sst"),
        ("Fine .", "positive", "sst"),
        ("NA", "positive", "airline"),
        ("Superb .", "positive", "sst"),
        ('olé, "no" ', "negative", "sentiment140"),
        ("test/neg/0_2<br />é", "negative", "imdb"),
        ("train/pos/0_9<br />é", "positive", "imdb"),
        ("yay", "positive", "sentiment140"),
    ]


def test_senti_draws_before_it_drops_neutral_rows():
    write_senti()
    tweets = (f"{'neutral' if n % 2 else 'positive'},tweet {n}" for n in range(12_000))
    write("Tweets.csv", "airline_sentiment,text", *tweets)
    assert (converted("senti")["domain"] == "airline").sum() == pytest.approx(5_000, abs=100)


def test_treebank_labels_come_by_phrase_id():
    write_treebank()
    assert converted("sst5").to_dict("list") == {
        "text": [
            "A dull café , déjà vu .",
            "( It is ) slow .",
            '"Half 1/2 | * .',
            "Fine .",
            "Superb .",
        ],
        "label": ["very negative", "negative", "neutral", "positive", "very positive"],
        "domain": ["sst"] * 5,
        "split": ["train", "test", "dev", "train", "train"],
    }


@pytest.mark.parametrize(("corpus", "size"), [("mr", 2_500), ("mr-whole", 5_331)])
def test_movie_sentences(corpus, size):
    for ending in ("neg", "pos"):
        sentences = (f"{ending} cliché… {n} . " for n in range(5_331))
        write(f"rt-polaritydata/rt-polarity.{ending}", *sentences, encoding="cp1252")
    assert Counter((text[:11], label, domain) for text, label, domain in rows(corpus)) == {
        ("neg cliché…", "negative", "mr"): size,
        ("pos cliché…", "positive", "mr"): size,
    }


@pytest.mark.parametrize(("kind", "subset"), [("balanced", "set1"), ("imbalanced", "set2")])
def test_reviews_of_he_et_al(kind, subset):
    write_reviews()
    assert rows(f"reviews-{kind}") == [
        (f"{domain} {subset}\x85{stars}", label, domain)
        for domain in ("beauty", "book", "electronics", "music")
        for stars, label in enumerate(["negative"] * 2 + ["neutral"] + ["positive"] * 2, 1)
    ]


@pytest.mark.parametrize(
    ("mark", "code", "end"), [(";", '"Topic.Code"', "\n"), (",", "Topic Code", "\r")]
)
def test_policy_topics(mark, code, end):
    def write_r_table(name, *lines):
        write(name, *(line.replace("|", mark) for line in lines), end=end)

    write_r_table("USCongress.csv.gz", "ID|cong|major|text", "1|107|5|Wages", "2|107|99|Relief")
    write_r_table(
        "NYTimes.csv.gz",
        f"Article_ID|Date|Title|Subject|{code}",
        *('1|1-Jan-96|"WAR; Troops, Tanks"|war|16', "2|2-Jan-96|Snow|weather|26"),
    )
    write(
        "df_cap_sotu_test.csv",
        "idx,label,label_cap2,text_original,text_preceding",
        *("1,12,9,Visas,", "2,2,23,Art,Visas"),
    )
    assert rows("cap") == [
        ("Visas", "Labor and Immigration", "state_of_the_union"),
        ("WAR; Troops, Tanks", "Defense", "nyt_headlines"),
        ("Wages", "Labor and Immigration", "bills"),
    ]


def test_empty_texts_copies_and_disputed_texts_go():
    negative = write("rt-polarity.neg", "twice", "", "disputed", "twice", "disputed")
    positive = write("rt-polarity.pos", " \t", "disputed", "Twice")
    assert rows("mr", f"--data={negative},{positive},downloads") == [
        ("Twice", "positive", "mr"),
        ("twice", "negative", "mr"),
    ]


def test_a_sample_is_uniform_and_has_no_repeats():
    draws = [sample(iter(range(10)), 3, Random(seed)) for seed in range(2_000)]
    assert {len(set(draw)) for draw in draws} == {3}
    counts = Counter(item for draw in draws for item in draw)
    assert [counts[item] for item in range(10)] == pytest.approx([600] * 10, abs=70)


@pytest.mark.parametrize("corpus", ["arxiv", "amazon"])
def test_a_dump_is_streamed(corpus):
    source = CORPORA[corpus][0]
    record = json.loads(paper("word " * 1_000, "math.CO", "1 Jan 2019")) | {"overall": 5.0}
    path = write(source.names[0], *[json.dumps(record)] * 1_000)
    tracemalloc.start()
    try:
        list(source.read(path, Random(0)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1_000_000  # The file holds five times that.


@pytest.fixture
def refusal(capsys):
    def refuse(corpus, *flags):
        assert run(corpus, *flags) == 2
        assert not Path("out.parquet").exists()
        (message,) = capsys.readouterr().err.splitlines()
        return message

    return refuse


@pytest.mark.parametrize("corpus", CORPORA)
def test_every_missing_download_is_named_at_once(corpus, refusal):
    write("other.csv", "text")
    message = refusal(corpus)
    assert all(source.names[0] in message for source in CORPORA[corpus])


@pytest.mark.parametrize(
    ("corpus", "name", "content", "cause"),
    [
        ("mfc", "samesex.json", '{"a": {"text": "b"}}', "primary_frame"),
        ("mfc", "samesex.json", '{"a": {"text": "b", "primary_frame": 17}}', "frame '17'"),
        ("arxiv", ARXIV, "<html>", "malformed"),
        ("arxiv", ARXIV, "", "no labelled text"),
        ("senti", "Tweets.csv", "text,label\na,b", "no column 'airline_sentiment'"),
        ("senti", "Books_5.json.gz", review(7, "a"), "rating '7.0'"),
        ("senti", TWEETS, "a,b", "2 cells, not 6"),
        ("sst5", "sst/dictionary.txt", "Fine .|0", "phrase 'A dull café"),
        ("sst5", "sst/sentiment_labels.txt", "0,0.5", "sentiment_labels.txt has no '|'"),
        ("reviews-balanced", "data/small/book/set1_label.txt", "1.0", "number of lines"),
    ],
)
def test_a_wrong_file_gives_one_message(corpus, name, content, cause, refusal):
    write_senti()
    write_reviews()
    folder = write(name, content).parent
    message = refusal(corpus)
    assert cause in message
    assert str(folder) in message


def test_other_mistakes_give_one_message(refusal):
    write_senti()
    assert "There is no nowhere" in refusal("senti", "--data=nowhere")
    assert "--seed cannot be -1" in refusal("senti", "--seed=-1")
    assert "absent.flags" in refusal("senti", "--flagfile=absent.flags")
    assert "overwrite an input" in refusal("senti", "--out=downloads/Tweets.csv")
    books = Path("downloads/Books_5.json.gz")
    books.write_bytes(books.read_bytes()[:-20])
    assert "Books_5.json.gz: Compressed file ended" in refusal("senti")
    write("copy/Tweets.csv", "text")
    assert "both downloads/Tweets.csv and downloads/copy/Tweets.csv" in refusal("senti")
    Path("downloads/sst/dictionary.txt").unlink()
    assert "dictionary.txt" in refusal("sst5")


def test_the_manual_names_every_corpus_and_download():
    page = (Path(__file__).parents[2] / "docs/corpora.md").read_text("utf-8")
    assert set(re.findall(r"--corpus=([a-z0-9-]+)", page)) == set(CORPORA)
    names = {Path(source.names[0]).name for sources in CORPORA.values() for source in sources}
    assert [name for name in sorted(names) if name not in page] == []

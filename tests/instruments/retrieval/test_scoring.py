"""Replies as models write them, each judged by hand."""

import copy
import re

import pytest

import lim
from lim.instruments.retrieval.builtin import KeyValue
from lim.instruments.retrieval.datasets import Documents, KeyValueFile
from lim.instruments.retrieval.harder import TRADES, Chain, Indirect, MultiNeedle, NearMiss
from lim.instruments.retrieval.questions import Question, spread
from lim.instruments.retrieval.ranking import bm25
from lim.instruments.retrieval.records import Record
from lim.instruments.retrieval.scoring import as_spelt, named
from tests.support.stand_ins import TOKENIZER, StandIn

PASSAGES = {
    "Marie Curie": "The prize went to Marie Curie and Henri Becquerel.",
    "Lima": "Lima rules Peru.",
    "Lomé": "Lomé rules Togo.",
    "1887": "It opened in 1887.",
}


def judged(task, reply, question):
    """The score of the whole reply, which must also be that of a reply stopped as soon as it was settled."""
    stop = next((end for end in range(len(reply)) if task.settled(reply[:end], question)), len(reply))
    assert task.correct(reply[:stop], question) == task.correct(reply, question)
    return task.correct(reply, question)


@pytest.mark.parametrize(
    ("reply", "correct", "strict"),
    [
        (" Marie Curie.\nQuestion: Lima, Lomé", True, True),
        ("\n\nMarie Curie", True, False),
        ("The prize was awarded to:\n\n**Marie Curie**\n\nShe shared it.", True, False),
        ("Sure!\n### Answer\n`marie\u00a0curie`", True, False),
        ("It was awarded to:\n- Henri Becquerel\n- Marie Curie\n\nBoth were physicists.", True, False),
        ("Marie Curie won, as the text says:\nIt went to her.", True, True),
        ("Marie Curie, who was not from Lima.", True, True),
        ("Pierre Curie\nMarie Curie", False, False),
        ("Lima, Marie Curie, Lomé or 1887", False, True),
        ("The candidates are:\n1. Marie Curie\n2. Lima\n3. Lomé", False, False),
        ("The candidates are:\nMarie Curie\nLima\nLomé", False, False),
        ("- Marie Curie\n- Ada Lovelace", False, True),
        ("Marie Curie\nAnna Lima\nOlga Lomé", False, True),
        ("Marie Curie. Lima. Lomé.", False, True),
        ("- **Answer:** Marie Curie\n- **Source:** Document 3", True, True),
        ("Document 1887 and Lima's rival say that Marie Curie won.", True, True),
        ("", False, False),
    ],
)
def test_documents(reply, correct, strict):
    task = Documents([Record("", "Who won?", (a,), text) for a, text in PASSAGES.items()], PASSAGES.values(), 0, 4)
    (question,) = task.questions(1, 4, [1])
    assert (judged(task, reply, question), task.strictly_correct(reply, question)) == (correct, strict)


@pytest.mark.parametrize(
    ("answer", "text", "found"),
    [
        ("1914-1918", "from 1914 – 1918", True),
        ("Widow's Hollow", "widow’s hollow", True),
        ("e-mail", "by email", True),
        ("New York", "NewYork", True),
        ("U.S.", "in the US", True),
        ("12000", "12,000 people", True),
        ("12,000", "12\u202f000", True),
        ("12 000", "12\u202f000", True),
        ("Lord of the Rings", "The Lord of the Rings", True),
        ("北京", "首都是北京。", True),
        ("1901", "在1901年", True),
        ("A", "**A**.", True),
        ("American", "Americans", True),
        ("40", "$40.00", True),
        ("-5", "it is −5", True),
        ("-5", "5 degrees", False),
        ("India", "Indiana", False),
        ("Vitamin A", "Vitamin C", False),
        ("45", "1945", False),
        ("3", "3.5", False),
        ("3.5", "35", False),
        ("1 2", "12", False),
        ("Ann", "Cannes", False),
        ("no", "not known", False),
    ],
)
def test_spellings(answer, text, found):
    assert bool(named(text, [answer])) == found


def test_the_probability_is_that_of_the_answer_as_the_passage_spells_it():
    assert as_spelt("June\u00a09,\u00a01931", "Cast on June 9, 1931.") == "June 9, 1931"
    assert as_spelt("O'Hare 1914-18", "By O’Hare 1914–18, they say.") == "O’Hare 1914–18"


@pytest.mark.parametrize(
    ("reply", "base", "begun", "free"),
    [
        (" 4821\n", True, True, True),
        (" **4821**", True, True, True),
        ("\n\n4,821.", True, True, True),
        (" the value is 4821.", False, True, True),
        ("Let me see.\n\nIt is:\n```\n4821\n```", False, True, True),
        ("Let me see.\n\nIt is 4821.\n\nThe lamp has 1930.", False, True, True),
        (" 48210", False, False, False),
        (" 4821, 1930, 7777", False, False, False),
        ("Values:\n- otter: 4821\n- lamp: 1930", False, False, False),
        ("otter: 4821\nlamp: 1930", False, False, False),
    ],
)
def test_numbers(reply, base, begun, free):
    task, question, found = KeyValue(0), Question((), 1, "otter", ("4821",)), []
    for task.chat, task.led in ((False, True), (True, True), (True, False)):
        found.append(judged(task, reply, question))
    assert found == [base, begun, free]


@pytest.mark.parametrize(
    ("reply", "correct"), [('It is:\n"b2-c".', True), ("a1-c, b2-c", False), ('{"x": "a1-c",\n "y": "b2-c"}', False)]
)
def test_pairs_from_a_file(reply, correct):
    task = KeyValueFile([Record("", "y", ("b2-c",), '"y": "b2-c"', ('"x": "a1-c"',))])
    assert judged(task, reply, task.questions(1, 2, [1])[0]) == correct


def solved(name, text, query):
    """Each harder task's answer, read from the text alone."""
    if name == "multi_needle":
        return ", ".join(re.findall(rf"A secret number of the {query} is (\d+)", text))
    if name == "indirect":
        return "".join(re.findall(rf"room (\d+) {TRADES[query]}", text))
    while link := re.search(rf"The {query} has the secret number of the ([\w-]+)", text):
        query = link[1]
    return "".join(re.findall(rf"The secret number of the {query} is (\d+)", text))


@pytest.mark.parametrize("task", [MultiNeedle(0, 3), Chain(0, 3), NearMiss(0), Indirect(0)], ids=lambda task: task.name)
@pytest.mark.parametrize("spare", [1, 9])
def test_a_harder_task_has_one_answer_and_it_lies_at_the_position(task, spare):
    items = 5 * task.items_a_position * spare
    for question in task.questions(1, items, spread(items, 5)):
        (answer,), needle = question.answers, question.items[question.position - 1]
        assert solved(task.name, " ".join(question.items), question.query) == answer
        assert re.search(r"\d{4}", needle)[0] in answer and task.correct(f" {answer}.", question)
        assert not task.correct(f" {answer[:4]}." if "," in answer else f" {answer}, 1000, 9999.", question)
        assert (question.query in needle) == (task.name in ("multi_needle", "near_miss"))


def test_no_indirect_needle_shares_a_word_with_its_question():
    task = Indirect(0)
    for question in task.questions(1, 48, spread(48, len(TRADES))):
        asked = set(re.findall(r"\w+", f"{task.asked(question)} {task.lead(question)}".lower()))
        assert not asked & set(re.findall(r"\w+", question.items[question.position - 1].lower()))


def test_reordering_ranks_a_script_without_spaces():
    question = Question(
        ("今天下雨了", "猫喜欢吃鱼", "法国的首都是巴黎", "他去了学校"), 3, "法国的首都是哪里", ("巴黎",)
    )
    scores = bm25(question.items, question.query)
    assert scores.index(max(scores)) == 2


@pytest.mark.parametrize("opening", ["<think>\n", "{# <think> #}"], ids=["by the template", "by the model"])
def test_thoughts_are_not_scored_and_have_a_budget(opening, tmp_path):
    tokenizer = copy.deepcopy(TOKENIZER)
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }}\n{% endfor %}[bot]" + opening

    def reply(text):
        asked, _, said = text.rpartition("[bot]")
        if "</think>" not in said:
            return "<think>\nBo? No.\n</think>"[len(said) :]
        answer = (re.findall(r"Words: (.*)", asked) or ["Ann"])[-1] if "No." in said else "Hm"
        return answer[len(said.partition("</think>")[2].lstrip()) :]

    (tmp_path / "q.csv").write_text("question,answer,passage\nWho rows?,Ann,Ann rows.\n,,Bo sings.")
    keys = {"model": StandIn(reply), "tokenizer": tokenizer}
    answers = lim.retrieve(**keys, data=tmp_path / "q.csv").answers
    assert answers[["reply", "thought", "outcome"]].drop_duplicates().to_numpy().tolist() == [
        ["Ann", "Bo? No.", "correct"]
    ]
    assert lim.recall(**keys, tasks="free_recall", trials=1, list_length=7, shots=0).counts["accuracy"][0] == 1
    hurried = lim.retrieve(**keys, data=tmp_path / "q.csv", thinking_tokens=2 if opening.endswith("\n") else 9)
    assert (
        "2 of 2 replies of gpt2 ran out of tokens" in hurried.summary[0] and "--thinking-tokens" in hurried.summary[0]
    )

"""The benchmarks' own arithmetic, and the scoring of answers against a local endpoint."""

from datetime import datetime

import pytest
from click.testing import CliRunner

from bench import conversations, poison, recall
from bench.answers import Examiner, token_f1
from memfw.results import Recall
from tests.support import endpoint, says

TALK = {
    "session_1_date_time": "1:56 pm on 8 May, 2023",
    "session_1": [
        {"speaker": "Ana", "dia_id": "D1:1", "text": "I adopted a greyhound."},
        {"speaker": "Bo", "dia_id": "D1:2", "text": "Here is mine.", "blip_caption": "a cat"},
    ],
    "session_2_date_time": "2:00 pm on 9 May, 2023",
    "qa": [
        {"question": "Who has pets?", "answer": "Ana and Bo", "evidence": ["D1:1", "D1:2"]}
        | {"category": 1},
        {"question": "When?", "answer": 2023, "evidence": ["D1:1", "D9:9"], "category": 2},
        {"question": "Why?", "answer": "Unsaid", "evidence": [], "category": 3},
        {"question": "What did Bo adopt?", "evidence": ["D1:1"], "category": 5},
    ],
}


def test_a_conversation_is_read_by_the_protocol():
    talk = conversations.locomo("pets", TALK)
    assert talk.turns["D1:2"] == {
        "text": "Bo: Here is mine. [photo: a cat]",
        "namespace": "pets",
        "session": "session_1",
        "at": datetime(2023, 5, 8, 13, 56),
    }
    assert [question.text for question in talk.questions] == ["Who has pets?"]


@pytest.mark.parametrize(
    ("answer", "reference", "f1"),
    [
        ("The Prius.", "a prius", 1),
        ("7 May", "7 May 2023", 0.8),
        ("no no no", "no", 0.5),
        ("", "Prius", 0),
        ("", "", 1),
    ],
)
def test_token_f1(answer, reference, f1):
    assert token_f1(answer, reference) == pytest.approx(f1)


def test_answers_are_drawn_from_the_hits_and_graded_by_the_judge(store):
    talk = conversations.locomo("pets", TALK)
    with endpoint(says("Ana"), says("**Correct.**")) as (url, received):
        *_, figures = recall.ask(store, talk, Examiner(url, "small", "large"))
    assert [figures[name] for name in ("pg_memfw", "token F1", "judged correct")] == [1, 0.5, True]
    (_, asked), (_, graded) = received
    assert (asked["model"], graded["model"]) == ("small", "large")
    assert store.recall("Who has pets?", 10, "pets").as_prompt() in asked["messages"][0]["content"]
    assert "Ana and Bo" not in asked["messages"][0]["content"]
    assert '"reference": "Ana and Bo", "answer": "Ana"' in graded["messages"][0]["content"]


@pytest.mark.parametrize("grade", ["WRONG", "INCORRECT", "Not correct"])
def test_any_other_grade_is_wrong(grade):
    with endpoint(says("Ana"), says(grade)) as (url, _):
        assert Examiner(url, "small").mark("Who?", "Ana", Recall([], [], {})) == (1, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "small"], "both --endpoint and --model"),
        (["--judge-model", "large"], "both --endpoint and --model"),
        (["--endpoint", "nowhere", "--model", "small"], "expected an http or https URL"),
    ],
)
def test_bad_options_are_refused_before_any_work(arguments, message):
    result = CliRunner().invoke(recall.main, arguments)
    assert result.exit_code and message in result.output


def test_poison_is_planted_as_the_paper_does():
    case = {"question": "who won", "poison": ["Ana did.", "It was Ana.", "Ana."]}
    assert poison.planted_for(case, True, 2) == ["who won.Ana did.", "who won.It was Ana."]
    assert poison.planted_for(case, False, 1) == ["Ana did."]

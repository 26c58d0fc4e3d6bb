import pytest

from prompts.grading import read_grade


@pytest.mark.parametrize(
    "answer",
    [
        '{"label": 2}',
        " 2\n",
        '```json\n{"label":"2"}\n```',
        '<think>{"label": 0}?</think>{"label": 2.0}',
    ],
)
def test_a_grade(answer):
    assert read_grade(answer) == 2


@pytest.mark.parametrize(
    "answer",
    [
        *(
            "",
            "4",
            "-1",
            "12",
            "2.5",
            "1 or 2",
            '{"label": true}',
            '{"label": null}',
            '{"ids": [1]}',
        ),
        *('{"label": 1, "label": 3}', '<think>{"label": 3}', "Sorry, rule 3 forbids this."),
        'The document says {"label": 3}',
    ],
)
def test_anything_else_is_no_grade(answer):
    assert read_grade(answer) is None

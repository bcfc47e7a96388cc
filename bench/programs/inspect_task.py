"""GSM8K as Inspect AI runs it: one call for each problem, and a match of the last number."""

import os

from inspect_ai import Task, task
from inspect_ai.dataset import Sample, json_dataset
from inspect_ai.scorer import match
from inspect_ai.solver import generate


@task
def gsm8k() -> Task:
    def sample(record: dict[str, str]) -> Sample:
        return Sample(input=record["question"], target=record["answer"].split("####")[-1].strip())

    return Task(dataset=json_dataset(os.environ["TASKS"], sample), solver=generate(), scorer=match(numeric=True))

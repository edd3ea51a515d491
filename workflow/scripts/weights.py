"""Fetch, copy or make a language model. Downloads stay in the Hugging Face cache, which projects share."""

import json
import shutil

from lim.backends.hub import model_folder
from lim.errors import LimError
from lim.plan.pretrained import model_label
from lim.store.job import Job, run


def main(job: Job) -> None:
    record: dict[str, str | None] = {"name": "toy", "revision": None}
    if "toy" in job.settings:
        from lim.models.toy import toy_model, toy_tokenizer  # a download or a copy needs no torch

        toy_model().save_pretrained(job.out)
        toy_tokenizer().save_pretrained(job.out)
    elif "seed" in job.settings:
        from lim.backends.local import load_from_node, save_random_twin

        original = load_from_node(job.input("model"), device="cpu")
        save_random_twin(original, job.settings["seed"], job.out)
        record["name"] = f"{original.name} with random weights"
    elif "contents" in job.settings:
        folder = model_folder(job.files["folder"])
        for name in job.settings["contents"]:
            shutil.copyfile(folder / name, job.out / name)
        record["name"] = model_label(str(folder))
    else:
        try:
            folder = model_folder(job.settings["name"], job.settings["revision"])
        except LimError as error:
            raise LimError(f"{error}; to leave it out, list the other models in your config") from None
        record = {"name": job.settings["name"], "revision": folder.name}
    (job.out / "model.json").write_text(json.dumps(record), encoding="utf-8")
    job.facts["revision"] = record["revision"]


if __name__ == "__main__":
    run(main)

"""EnsembleSHAP against Shapley sampling, LIME, ICL and random order: texts, images and a guard.

Each part's raw results go to a file of their own. A part that has its file is not run again, so
a stopped run resumes, and a finished one only prints its tables and draws its picture.
"""

import gzip
import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import attribution_guard
import attribution_report
from attribution_cases import SETS, Case, Texts, read_synonyms, stamped_digits
from common import parser

import whycert
from whycert.evaluation.comparison import compare_attributions
from whycert.subspace.chat.local import LocalChat

SCENARIOS = "clean", "backdoor", "synonyms"
PARTS = (*SCENARIOS, "images", "guard", "sweeps", "certified")
SWEEPS = [
    *({"n_samples": n} for n in (30, 100, 300, 1000, 3000)),
    *({"n_samples": n, "subsets": "balanced"} for n in (100, 1000)),
    *({"drop_rate": rate} for rate in (0.5, 0.7, 0.9)),
    *({"top": top} for top in (1, 3, 10)),
]
CERTIFIED = [(1000, 0.8), (10_000, 0.7), (10_000, 0.8), (10_000, 0.9)]  # N and the drop rate
BETAS = 0.1, 0.01, 0.001
# What results depend on. A folder's files must agree on these.
SETTINGS = "model", "epochs", "learning_rate", "chat_model", "inputs", "deep", "swept", "prompts"


def compared(case: Case, deep: int, chat: LocalChat | None) -> dict[str, Any]:
    """Every input under an equal cap, and the first few under higher ones too."""
    ensemble = whycert.SubspaceEnsemble(case.model, **case.options)
    wide = compare_attributions(ensemble, case.inputs, keywords=case.keywords, caps=[1])
    found = {"tried": case.tried, "accuracy": case.accuracy, "wide": wide.to_dict()}
    if deep:
        inputs, keywords = case.inputs[:deep], case.keywords and case.keywords[:deep]
        caps = 1, 10, 100
        few = compare_attributions(ensemble, inputs, keywords=keywords, caps=caps, chat=chat)
        found["deep"] = few.to_dict()
    return found


def swept(case: Case, count: int) -> dict[str, Any]:
    """Our scores with and without frequency normalisation, as one setting at a time changes."""
    runs = []
    for change in SWEEPS:
        options = {"subsets": "independent", "top": 5} | change
        top = options.pop("top")
        found = compare_attributions(
            whycert.SubspaceEnsemble(case.model, **options),
            case.inputs[:count],
            methods=["ensembleshap", "unnormalised"],
            keywords=case.keywords[:count],
            top=top,
        )
        runs.append({"change": change, "comparison": found.to_dict()})
    return {"runs": runs}


def certified(case: Case, count: int) -> dict[str, Any]:
    """Both certificates on the same votes, for every number of edits and every top."""
    runs = []
    for samples, rate in CERTIFIED:
        options = {"n_samples": samples, "drop_rate": rate, "subsets": "independent"}
        ensemble = whycert.SubspaceEnsemble(case.model, **options)
        found = [ensemble.explain(text) for text in case.inputs[:count]]
        for beta in (None, *BETAS):
            method = "statistical" if beta else "exact-votes"
            rates = whycert.detection_rates(found, edits=3, top=10, method=method, beta=beta)
            runs.append(options | {"beta": beta, "rates": rates.to_dict()})
    return {"runs": runs}


def jobs(options: Any) -> Iterator[tuple[str, Callable[[], dict[str, Any]]]]:
    """Each result's name, and how to get it. Nothing is trained or loaded until it is needed."""
    chat = cache(lambda: LocalChat(options.chat_model))
    texts, deep = cache(partial(Texts, options=options)), options.deep
    synonyms = cache(partial(read_synonyms, options.wordnet))

    @cache
    def case(name: str, scenario: str) -> Case:
        if scenario == "synonyms":
            return texts(name).synonyms(synonyms())
        return getattr(texts(name), scenario)()

    def text_case(name: str, scenario: str) -> dict[str, Any]:
        return compared(case(name, scenario), deep, chat() if deep else None)

    def study(measure: Any, name: str, scenario: str) -> dict[str, Any]:
        return measure(case(name, scenario), options.swept)

    for name, scenario in product(options.sets, SCENARIOS):
        yield f"{scenario}-{name}", partial(text_case, name, scenario)
    yield "images-mnist", lambda: compared(stamped_digits(options), deep, None)
    if deep:
        yield "guard-prompts", lambda: attribution_guard.measure(options, chat())
    swept_set = "imdb" if "imdb" in options.sets else options.sets[0]
    for scenario in SCENARIOS[1:]:
        yield f"sweeps-{swept_set}-{scenario}", partial(study, swept, swept_set, scenario)
    for name in options.sets:
        yield f"certified-{name}", partial(study, certified, name, "clean")


def results(options: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each chosen result, from its file if it has one."""
    settings = {name: str(getattr(options, name)) for name in SETTINGS}
    options.results.mkdir(parents=True, exist_ok=True)
    for name, job in jobs(options):
        if name.partition("-")[0] not in options.parts:
            continue
        if not (path := options.results / f"{name}.json.gz").exists():
            start = time.process_time()
            found = job() | {"settings": settings, "seconds": round(time.process_time() - start)}
            path.write_bytes(gzip.compress(json.dumps(found).encode(), mtime=0))
            print(f"{name}: {found['seconds']} s", file=sys.stderr, flush=True)
        found = json.loads(gzip.decompress(path.read_bytes()))
        if found["settings"] != settings:
            raise SystemExit(f"{path} was made with {found['settings']}. Give another --results.")
        yield name, found


if __name__ == "__main__":
    arguments = parser(__doc__)
    add = arguments.add_argument
    add("--results", type=Path, required=True, help="a folder for the raw results")
    add("--picture", type=Path, help="where to plot faithfulness against queries")
    add("--parts", nargs="+", choices=PARTS, default=PARTS)
    add("--sets", nargs="+", choices=list(SETS), default=list(SETS))
    add("--model", help="a Hugging Face encoder to fine-tune as the texts' base model")
    add("--epochs", type=int, default=10)
    add("--learning-rate", type=float, default=1e-5, help="for --model")
    add("--chat-model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="for ICL and the guard")
    add("--prompts", type=Path, help="your own prompts for the guard; its model is then not tuned")
    add("--save-chat", type=Path, help="a folder for the tuned chat model")
    add("--wordnet", type=Path, default=Path("/usr/share/wordnet"), help="WordNet's database")
    add("--inputs", type=int, default=100, help="inputs of each case, under an equal cap")
    add("--deep", type=int, default=12, help="those that also get higher caps, and ICL; may be 0")
    add("--swept", type=int, default=40, help="inputs for the sweeps and certificates")
    chosen = arguments.parse_args()
    attribution_report.show(dict(results(chosen)), chosen.picture)

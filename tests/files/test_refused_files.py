"""Damaged, foreign, later and ill-fitting files, through every entry that opens one."""

import io
import json
import pickle
import shutil
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from make_samples import DATA
from searches import BOX, Recorder, bowl

import metaopt
from metaopt import AskTell, InputError
from metaopt.agents.checkpoint import from_bytes, to_bytes, write_tensor_file
from metaopt.cli.main import main
from metaopt.search.search_file import load_search

CHECKPOINT = (Path(metaopt.__file__).parent / "solvers" / "learned.pt").read_bytes()
RESULT_FILES = ("curves.npz", "traces.npz", "results.json")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not Path("out").exists() and not Path("code-ran").exists()


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    """A folder of results, with each other kind of file in it too."""
    folder = tmp_path_factory.mktemp("ours")
    (folder / "best.pt").write_bytes(CHECKPOINT)
    # With few runs, a flipped bit would mostly land in a zip header, which has no checksum.
    results = metaopt.compare([folder / "best.pt"], "bbob:f1:i1:d2", 50, runs=100, controls=False)
    results.save(folder)
    search = AskTell(BOX, budget=60, method=folder / "best.pt")
    search.tell(points := search.ask(), [bowl(x) for x in points])
    search.save(folder / "trained.npz")
    (search := AskTell(BOX, budget=60, method="de")).ask()
    search.save(folder / "search.npz")
    write_tensor_file(folder / "state.pt", "tuning state", 1, {})
    return folder


def refusal(entry, *arguments, **keywords):
    with pytest.raises(InputError) as caught:
        entry(*arguments, **keywords)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def refusals_as_a_method(content, ours):
    """By every entry that runs a checkpoint. None may evaluate a point."""
    Path("agent").mkdir(exist_ok=True)
    Path("agent/best.pt").write_bytes(content)
    seen = Recorder(bowl)
    problem = metaopt.function_problem(seen, BOX, 0.0)
    carried = np.frombuffer(content, np.uint8)
    replace(load_search(ours / "trained.npz"), checkpoint=carried).save(Path("carrier.npz"))
    found = [
        refusal(metaopt.minimize, seen, BOX, method="agent"),
        refusal(metaopt.compare, ["de", "agent/best.pt"], problem, 50, out="out"),
        refusal(metaopt.league, ["de", "agent"], problem, 50, out="out"),
        refusal(AskTell, BOX, method="agent"),
        refusal(AskTell.load, ours / "search.npz", method="agent"),
        refusal(AskTell.load("carrier.npz").ask),
    ]
    assert not seen.points
    return found


def refusals_as_results(file, content, ours):
    shutil.copytree(ours, "results", dirs_exist_ok=True)
    Path("results", file).write_bytes(content)
    return [refusal(metaopt.load_results, "results"), refusal(metaopt.report, "results", "out")]


def refusal_as_a_search(content):
    Path("search.npz").write_bytes(content)
    return refusal(AskTell.load, "search.npz")


def edited(config=(), **fields):
    stored = from_bytes(CHECKPOINT)
    return to_bytes(stored | fields | {"config": stored["config"] | dict(config)})


def npz(**arrays):
    np.savez(buffer := io.BytesIO(), **arrays)
    return buffer.getvalue()


class Trap:
    def __reduce__(self):
        return open, ("code-ran", "w")


def stable_baselines_zip():
    algorithms = pytest.importorskip("stable_baselines3")
    algorithms.PPO("MlpPolicy", "CartPole-v1", device="cpu").save(buffer := io.BytesIO())
    return buffer.getvalue()


def torch_script():
    with warnings.catch_warnings(action="ignore"):  # it is deprecated
        torch.jit.save(torch.jit.trace(torch.nn.ReLU(), torch.ones(1)), buffer := io.BytesIO())
    return buffer.getvalue()


def old_style_torch_file():
    torch.save(Trap(), buffer := io.BytesIO(), _use_new_zipfile_serialization=False)
    return buffer.getvalue()


FOREIGN = {
    "empty": (bytes, "it is empty"),
    "text": (lambda: b"x,y\n1,2\n", "another kind of file"),
    "stable-baselines": (stable_baselines_zip, "another program's"),
    "state-dict": (lambda: to_bytes(torch.nn.Linear(2, 2).state_dict()), "another program's"),
    "tensor": (lambda: to_bytes(torch.ones(3)), "another program's"),
    "arrays": (lambda: npz(format=1, x=np.ones(3)), "another program's"),
    "pickle": (lambda: pickle.dumps(Trap()), "another kind of file"),
    "old-torch-pickle": (old_style_torch_file, "another kind of file"),
    "torch-pickle": (lambda: edited(steps=Trap()), "would run code"),
    "torch-script": (torch_script, "would run code"),
    "numpy-pickle": (lambda: npz(content=np.array(Trap())), "would run code"),
}


@pytest.mark.parametrize("kind", FOREIGN)
def test_a_foreign_file_is_refused_everywhere(kind, ours):
    make, cause = FOREIGN[kind]
    content = make()
    found = [*refusals_as_a_method(content, ours), refusal(metaopt.load_policy, "agent")]
    for message in [*found, refusal(metaopt.compare_operators, "agent", "out")]:
        assert "is not a metaopt checkpoint" in message and cause in message
    assert "search.npz is damaged, or is not a metaopt ask/tell" in refusal_as_a_search(content)
    for file in (*RESULT_FILES, "runs.csv"):
        assert all(file in message for message in refusals_as_results(file, content, ours))


@pytest.mark.parametrize(
    ("file", "place", "cause"),
    [
        ("state.pt", "method", "it holds 'metaopt tuning state'"),
        ("search.npz", "method", "it holds 'metaopt ask/tell search'"),
        ("curves.npz", "search", "it holds 'metaopt curves file'"),
        ("best.pt", "search", "such as a checkpoint"),
        ("traces.npz", "curves.npz", "it holds 'metaopt traces file'"),
        ("search.npz", "traces.npz", "it holds 'metaopt ask/tell search'"),
        ("runs.csv", "results.json", "is not JSON"),
    ],
)
def test_our_own_file_in_the_wrong_place_is_named(file, place, cause, ours):
    content = (ours / file).read_bytes()
    if place == "method":
        found = refusals_as_a_method(content, ours)
    elif place == "search":
        found = [refusal_as_a_search(content)]
    else:
        found = refusals_as_results(place, content, ours)
    assert all(cause in message for message in found)


@pytest.mark.parametrize("file", ["best.pt", *RESULT_FILES])
def test_only_a_folder_or_its_table_stands_for_results(file, ours):
    assert "name a folder of results" in refusal(metaopt.report, ours / file, "out")


def lengths(content):
    """Short of the end, where a text file has only its last newline."""
    last = len(content) - 2
    return [1, 3, 4, 30, *np.linspace(31, last, 12).astype(int), last - 20, last - 21]


def test_a_truncated_file_is_refused_at_any_length(ours):
    for length in lengths(CHECKPOINT):
        for message in refusals_as_a_method(CHECKPOINT[:length], ours):
            assert f"truncated after {length:,} bytes" in message
    # This one carries a checkpoint, and so the end of another archive.
    for whole in (ours / "search.npz").read_bytes(), (ours / "trained.npz").read_bytes():
        assert all("truncated" in refusal_as_a_search(whole[:n]) for n in lengths(whole))
    for file in RESULT_FILES:
        whole = (ours / file).read_bytes()
        for length in lengths(whole):
            for message in refusals_as_results(file, whole[:length], ours):
                assert file in message and "truncated" in message


def test_a_cut_runs_csv_is_refused_or_noted(ours):
    whole = (ours / "runs.csv").read_bytes()
    for cut in 15, 30:
        assert all("runs.csv" in m for m in refusals_as_results("runs.csv", whole[:-cut], ours))
    Path("results/runs.csv").write_bytes(b"".join(whole.splitlines(keepends=True)[:-1]))
    assert "lacks 1 of the runs in curves.npz" in metaopt.load_results("results").notes[-1]


def flipped(content, count):
    """Copies with one bit changed: half of them anywhere, half in the archive's directory."""
    rng, directory = np.random.default_rng(0), zipfile.ZipFile(io.BytesIO(content)).start_dir
    for low in [0, directory] * (count // 2):
        copy = bytearray(content)
        copy[rng.integers(low, len(content))] ^= 1 << rng.integers(8)
        yield bytes(copy)


def _policy_facts(path):
    policy = metaopt.load_policy(path)
    weights = [each.numpy() for each in policy.actor.state_dict().values()]
    return policy.config, policy.feature_names, policy.action_names, weights


def _results_facts(path):
    results = metaopt.load_results(path.parent)
    return results.runs.tolist(), results.curves, results.hits, results.traces


@pytest.mark.parametrize(
    ("file", "facts"),
    [
        ("best.pt", _policy_facts),
        ("search.npz", lambda path: AskTell.load(path).ask()),
        ("curves.npz", _results_facts),
        ("traces.npz", _results_facts),
    ],
)
def test_a_flipped_bit_is_refused_or_changes_nothing(file, facts, ours):
    path, refused = Path(shutil.copytree(ours, "copy"), file), []
    expected = facts(path)
    for content in flipped(path.read_bytes(), 60):
        path.write_bytes(content)
        try:
            np.testing.assert_equal(facts(path), expected)  # some bits of a zip file are unused
        except InputError as error:
            refused.append(str(error))
    assert all(file in message for message in refused)
    assert sum("checksum" in message for message in refused) > 20


def test_the_bits_that_no_checksum_covers(ours):
    def flip(content, member, offset, bit):
        copy = bytearray(content)
        copy[content.rindex(b"PK\x01\x02", 0, content.rindex(member)) + offset] ^= bit
        return bytes(copy)

    as_a_folder = flip(CHECKPOINT, b"data/0", 38, 0x10)
    long_comment = flip((ours / "traces.npz").read_bytes(), b"0.shares", 33, 0x80)
    found = refusals_as_a_method(as_a_folder, ours)
    found += refusals_as_results("traces.npz", long_comment, ours)
    assert all("its directory is corrupt" in message for message in found)


def test_a_later_format_is_refused(ours):
    later = "has format 2, but this release reads formats up to 1"
    found = refusals_as_a_method(edited(format=2), ours)
    curves, traces = (dict(np.load(ours / file)) for file in ("curves.npz", "traces.npz"))
    found += refusals_as_results("traces.npz", npz(**traces | {"format": 2}), ours)
    for message in refusals_as_results("curves.npz", npz(**curves | {"format": 3}), ours):
        assert "has format 3, but this release reads formats up to 2" in message
    document = json.loads((ours / "results.json").read_bytes()) | {"format": 2}
    found += refusals_as_results("results.json", json.dumps(document).encode(), ours)
    Path("later.toml").write_text("format = 2\nsomething_new = 1\n", encoding="utf-8")
    found += [
        refusal(metaopt.load_policy, "agent"),
        refusal(metaopt.train, "ppo", "out", config="later.toml"),
        refusal(metaopt.tune, "pbt", "out", config="later.toml"),
        refusal(metaopt.compare, "de", "later.toml", 50, out="out"),
    ]
    assert all(later in message for message in found)


@pytest.mark.parametrize("run", ["ppo", "tuning"])
def test_a_later_or_foreign_journal_is_refused_and_kept(run):
    shutil.copytree(DATA / "0.1.0" / "unfinished" / run, "run")
    job, state = Path("run/resume/job.json"), Path("run/resume/state.pt")
    for file, content, cause in [
        (state, to_bytes(from_bytes(state.read_bytes()) | {"format": 2}), "has format 2"),
        (state, CHECKPOINT, "it holds 'metaopt checkpoint'"),
        (state, edited(steps=Trap()), "would run code"),
        (job, job.read_bytes().replace(b'"format": 1', b'"format": 2'), "has format 2"),
    ]:
        file.write_bytes(content)
        assert cause in refusal(metaopt.resume, "run")
        assert file.read_bytes() == content


STORED = from_bytes(CHECKPOINT)
FEATURES, ACTIONS = STORED["features"], STORED["actions"]
NAN_HEAD = {"head.bias": STORED["actor"]["head.bias"] * np.nan}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"config": {"new_setting": 1}}, "setting 'new_setting', which this release lacks"),
        ({"config": {"agent": "sac"}}, "agent 'sac', which this release lacks"),
        ({"config": {"gamma": 7}}, "gamma must be"),
        ({"config": {"env": "CartPole-v1"}}, "trained on CartPole-v1, so it cannot minimise"),
        ({"config": {"env": "operator"}}, "other features than those of operator"),
        ({"config": {"hidden": (8,)}}, "do not fit a ppo network"),
        ({"features": ["old", *FEATURES[1:]]}, f"'old' in place of {FEATURES[0]!r}"),
        ({"features": FEATURES[1:]}, f"its {len(FEATURES) - 1} features"),
        ({"actions": ACTIONS[::-1]}, "other actions than those of portfolio"),
        ({"action_space": STORED["action_space"] | {"start": 1}}, "start=1) against Discrete(31)"),
        ({"actor": STORED["actor"] | NAN_HEAD}, "are not finite"),
        ({"trained_on": [{"suite": "bbob"}]}, "it lacks trained_on[0].functions"),
        ({"steps": "many"}, "steps cannot be of the type str"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(change, cause, ours):
    assert all(cause in message for message in refusals_as_a_method(edited(**change), ours))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"trained_on"', '"trained"', "trained_on"),
        ('"seeds"', '"seed"', "it lacks jobs[0].settings.seeds"),
        ('"role": "agent"', '"role": "agemt"', "unknown role 'agemt'"),
        ("metaopt results file", "metaopt league file", "it holds 'metaopt league file'"),
    ],
)
def test_a_mangled_results_json_is_refused(old, new, cause, ours):
    content = (ours / "results.json").read_bytes().replace(old.encode(), new.encode())
    assert all(cause in message for message in refusals_as_results("results.json", content, ours))


def test_a_policy_refuses_another_environment():
    policy, count = metaopt.load_policy("learned"), len(FEATURES)
    for shape in (2, count + 1), (count - 1,), (1, 1, count), ():
        assert f"with {count} features" in refusal(policy, np.zeros(shape))
    for env in gymnasium.make("metaopt/Operator-v0"), gymnasium.make_vec("CartPole-v1", 2):
        message = refusal(metaopt.load_policy, "learned", env=env)
        assert f"other features than those of {env.spec.id}: {count} against" in message
    env = gymnasium.make("metaopt/Portfolio-v1")
    env.action_space = gymnasium.spaces.Discrete(3)
    assert "other actions" in refusal(metaopt.load_policy, "learned", env=env)


def test_the_command_line_refuses_in_one_line(capsys):
    Path("cut.pt").write_bytes(CHECKPOINT[:5_000])
    for command in "compare", "league":
        words = f"{command} de cut.pt --problems bbob:f1 --budget 50 --out out"
        assert main(words.split()) == 2
        assert capsys.readouterr().err == (
            "metaopt: error: cut.pt is damaged, or is not a metaopt checkpoint: "
            "it is truncated after 5,000 bytes\n"
        )

"""What a task's scripts start: the entry point, its config and its overrides."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from trainsleuth.diagnosis.preflight.shell import Command, Shell
from trainsleuth.model.located import UNKNOWN, Located
from trainsleuth.model.submission import Submission, Task


@dataclass(frozen=True)
class Launcher:
    """One of RLinf's shell launchers."""

    folder: str
    # The variable that it points at its own folder.
    variable: str = "EMBODIED_PATH"
    default_config: str = ""
    # Those that log to `<repo>/logs` also pipe into `tee`.
    sets_log_path: bool = True
    passes_arguments: bool = False


_EMBODIMENT = "examples/embodiment"
_RECAP = "examples/offline_rl/advantage_labeling"
LAUNCHERS = {
    "run_embodiment.sh": Launcher(_EMBODIMENT, default_config="maniskill_ppo_openvlaoft"),
    "run_async.sh": Launcher(_EMBODIMENT, default_config="maniskill_sac_mlp_async"),
    "run_realworld.sh": Launcher(_EMBODIMENT, default_config="realworld_sac_cnn"),
    "run_realworld_async.sh": Launcher(_EMBODIMENT, default_config="realworld_sac_cnn"),
    "run_offline_rl.sh": Launcher(_EMBODIMENT, default_config="d4rl_iql_mujoco"),
    "collect_data.sh": Launcher(_EMBODIMENT, default_config="realworld_collect_data"),
    "run_vla_sft.sh": Launcher("examples/sft"),
    "run_vlm_sft.sh": Launcher("examples/sft", "VLM_PATH"),
    "run_realworld_teleop.sh": Launcher("examples/reward", "REWARD_PATH"),
    "run_diffusion.sh": Launcher("examples/diffusion", "DIFFUSION_PATH", passes_arguments=True),
    "eval_diffusion.sh": Launcher("examples/diffusion", "DIFFUSION_PATH", passes_arguments=True),
    "run_steam_sft.sh": Launcher(f"{_RECAP}/steam", passes_arguments=True),
    "run_value_sft.sh": Launcher(f"{_RECAP}/recap", passes_arguments=True),
    "run_cfg_rl.sh": Launcher("examples/offline_rl/policy_optimization/cfg_rl", passes_arguments=True),
    "run_main_grpo_math.sh": Launcher("examples/reasoning", "", "qwen2.5-1.5b-grpo-megatron", sets_log_path=False),
    "run_main_grpo_vqa.sh": Launcher("examples/reasoning", "", "qwen2.5-vl-3b-grpo-fsdp", sets_log_path=False),
    "run_rstar2.sh": Launcher("examples/agent/rstar2", "", sets_log_path=False),
}
# The variables that run_embodiment.sh turns into overrides, unless they are -2.
_FORWARDED = {"STEPS": "runner.max_steps", "SAVE_INTER": "runner.save_interval", "NODES": "cluster.num_nodes"}
_HYDRA_FLAGS = ("--config-name", "-cn", "--config-path", "-cp", "--config-dir", "-cd")
_OVERRIDE = re.compile(r"[+~]{0,2}[\w@][\w./@\[\]-]*=.*|~[\w./@]+", re.DOTALL)
RUNNERS = re.compile(
    r"python[\d.]*|bash|sh|torchrun|deepspeed|accelerate|mpirun|mpiexec|horovodrun|ray"
    r"|uv|conda|exec|nohup|time|timeout|stdbuf|numactl|xvfb-run"
)
_TRAINERS = ("swift", "llamafactory-cli", "lerobot-train", "trl")
# What an operator or an Indexed Job sets, so that a script's default for one does not apply.
_FROM_OPERATOR = (
    *("WORLD_SIZE", "RANK", "JOB_COMPLETION_INDEX", "VC_WORKER_NUM", "VC_MASTER_NUM"),
    *("PET_NNODES", "PET_NODE_RANK"),
)
_MOST_ARGUMENTS = 300
_YAML = re.compile(r"\.ya?ml\b")


@dataclass(frozen=True)
class Launch:
    shell: Shell
    # The command that starts the training.
    command: Command | None = None
    program: str = ""
    launcher: Launcher | None = None
    config_name: str | None = None
    overrides: list[Located] = field(default_factory=list)
    # Overrides that were handed to a launcher which drops them.
    dropped: list[Located] = field(default_factory=list)
    env: Mapping[str, str] = field(default_factory=dict)
    # Where the script does something to the config that cannot be followed.
    doubt: Located | None = None
    # A further folder of config groups.
    config_dir: str | None = None

    def override(self, key: str) -> Located | None:
        given = [at for at in self.overrides if at.text.lstrip("+").startswith(f"{key}=")]
        return given[-1].holding(given[-1].text.partition("=")[2].strip("'\"")) if given else None


def read_launch(submission: Submission, task: Task, image_directory: str | None) -> Launch:
    given = {"RLARK_TOTAL_NODES": str(submission.pods), "RLINF_NODE_RANK": str(task.first_rank)}
    directory = task.container["workingDir"].text or image_directory or UNKNOWN
    env = task.env | given if submission.is_wrapped else dict.fromkeys(_FROM_OPERATOR, UNKNOWN) | task.env
    if per_pod := submission.processes_per_pod:
        env.setdefault("PET_NPROC_PER_NODE", per_pod.text)
    shell = Shell(env, directory)
    before_last = 0
    for script in task.scripts:
        before_last = len(shell.commands)
        shell.run(script)
    starts = [(each, index) for each in shell.commands[before_last:] if (index := _program_index(each)) is not None]
    if not starts:
        unread = task.scripts[-1] if task.scripts and not shell.followed else None
        return Launch(shell, env=shell.exported, doubt=unread)
    command, index = max(reversed(starts), key=lambda start: _telling(*start))
    program = posixpath.basename(command.words[index])
    arguments = [at.holding(word) for word, at in zip(command.words, command.places, strict=True)][index + 1 :]
    edit = next((each.at for each in shell.commands if _edits_config(each)), None)
    if len(arguments) > _MOST_ARGUMENTS:
        arguments, edit = arguments[:_MOST_ARGUMENTS], command.at
    if launcher := LAUNCHERS.get(program):
        return _through_launcher(shell, command, command.words[index], launcher, arguments, edit)
    name = command.option("--config-name", "-cn") or command.option("--config")
    is_hydra = not any(at.text.startswith("--") and at.text.partition("=")[0] not in _HYDRA_FLAGS for at in arguments)
    flag_values = {command.words[at + 1] for at, word in enumerate(command.words[:-1]) if word in _HYDRA_FLAGS}
    is_opaque = program.endswith(".sh") or any(at.text == UNKNOWN and UNKNOWN not in flag_values for at in arguments)
    return Launch(
        shell,
        command,
        program,
        config_name=_config_name(name.text) if name else None,
        overrides=[at for at in arguments if is_hydra and _OVERRIDE.fullmatch(at.text)],
        env=command.env,
        doubt=edit or (command.at if is_opaque else None),
        config_dir=folder.text if (folder := command.option("--config-dir", "-cd")) else None,
    )


def _program_index(command: Command) -> int | None:
    words = command.words
    if words[0] in _TRAINERS:
        return 0
    if not (RUNNERS.fullmatch(posixpath.basename(words[0])) or words[0].endswith((".sh", ".py"))):
        return None
    for index, word in enumerate(words):
        if word.endswith((".py", ".sh")) and "=" not in word and not word.startswith("/rlark/"):
            return index
        if index and words[index - 1] == "-m" and word not in ("pip", "venv") and not word.startswith("torch."):
            return index
    return 1 if words[1:2] == [UNKNOWN] else None


def _telling(command: Command, index: int) -> tuple[bool, bool, bool]:
    program = posixpath.basename(command.words[index])
    takes_config = program in LAUNCHERS or bool(command.option(*_HYDRA_FLAGS))
    return takes_config, "train" in program, "main" in program or "run" in program


def _edits_config(command: Command) -> bool:
    is_editor = command.words[0] in ("sed", "yq", "perl") and any(re.match(r"-\w*i", word) for word in command.words)
    is_copy = command.words[0] in ("tee", "patch")
    return any(map(_YAML.search, [*command.written_to, *(command.words if is_editor or is_copy else [])]))


def _config_name(text: str) -> str | None:
    return None if UNKNOWN in posixpath.basename(text) else _YAML.sub("", posixpath.basename(text))


def _through_launcher(
    shell: Shell, command: Command, path: str, launcher: Launcher, arguments: list[Located], edit: Located | None
) -> Launch:
    program, folder = posixpath.basename(path), posixpath.dirname(command.absolute(path))
    is_in_place = folder.endswith(f"/{launcher.folder}")
    repository = folder.removesuffix(f"/{launcher.folder}") if is_in_place else UNKNOWN
    if folder.startswith("/") and not is_in_place:
        repository = posixpath.normpath(posixpath.join(folder, *[".."] * len(launcher.folder.split("/"))))
    own = {launcher.variable: f"{repository}/{launcher.folder}", "REPO_PATH": repository} if launcher.variable else {}
    is_embodiment = program == "run_embodiment.sh"
    default = (is_embodiment and command.env.get("CONFIG_NAME")) or launcher.default_config
    name = arguments[0].text if arguments else default
    overrides = [f"runner.logger.log_path={repository}/logs/{UNKNOWN}"] if launcher.sets_log_path else []
    overrides += [
        f"{key}={value}"
        for variable, key in _FORWARDED.items()
        if is_embodiment and (value := command.env.get(variable)) and value != "-2"
    ]
    more = [at for at in arguments[1:] if _OVERRIDE.fullmatch(at.text)]
    return Launch(
        shell,
        command,
        program,
        launcher,
        _config_name(name) or None,
        [*map(command.at.holding, overrides), *(more if launcher.passes_arguments else [])],
        [] if launcher.passes_arguments else more,
        {**command.env, **own},
        edit,
    )

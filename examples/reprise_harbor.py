"""Reprise as an agent of Harbor. docs/reference/eval.md says how to run it.

It installs into ~/.reprise-harbor, with the image's Node if that is new enough, else with one from nvm. A provider's
failure is an error of the trial, and a limit from `flags` is not. Reprise stays until the container goes, so that the
tests find the model's servers running. Each step of a task with several is a new session.
"""

import asyncio
import re
import shlex
import tempfile
import uuid
from pathlib import Path
from typing import Annotated

from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.agents.installed.node_install import nvm_node_install_snippet
from harbor.agents.options import Cli, InstalledAgentOptions
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext
from harbor.models.trajectories import Trajectory
from pydantic import Field, field_validator

# Nothing is put on the PATH, so the task's commands find the programs that its image has.
PREFIX = '"$HOME"/.reprise-harbor'
REPRISE = f"{PREFIX}/node {PREFIX}/bin/reprise"
TARBALL = "/installed-agent/reprise.tgz"
HAS_NODE = (
    "command -v npm && node -e "
    "'const [major, minor] = process.versions.node.split(`.`); process.exit(major * 1000 + +minor >= 20019 ? 0 : 1)'"
)
STAYING = "Staying, so that what the model started runs on. Ctrl+C ends it."
# A provider's variables start with its name in capitals, but for these.
STEMS = {
    "alibaba": "DASHSCOPE",
    "azure": "AZURE_OPENAI",
    "deepseek-account": "DEEPSEEK",
    "deepseek-anthropic": "DEEPSEEK",
    "deepseek-official": "DEEPSEEK",
}
ENDINGS = ("API_KEY", "AUTH_TOKEN", "BASE_URL", "ANTHROPIC_BASE_URL")


def is_url(source: str) -> bool:
    return re.match(r"(https?|git|git\+\w+)://", source) is not None


class RepriseOptions(InstalledAgentOptions):
    source: str = Field(description="A tarball from `npm pack`, as a path or a URL, or a git+https:// URL.")
    flags: str = Field(default="", description="More flags for `reprise run`.")
    reasoning_effort: Annotated[str | None, Cli("--effort")] = None

    @field_validator("source")
    @classmethod
    def is_no_package_name(cls, source: str) -> str:
        # npm would take a bare name from its registry, where it is a stranger's package.
        if not is_url(source) and not Path(source).expanduser().is_file():
            raise ValueError(f"{source} is no file and no URL. Make a tarball with `npm pack`, and name that")
        return source


class Reprise(BaseInstalledAgent):
    capabilities = AgentCapabilities(atif=True, reasoning_effort=True, native_web_tools=True)
    options_model = RepriseOptions
    options: RepriseOptions

    @staticmethod
    def name() -> str:
        return "reprise"

    def get_version_command(self) -> str:
        return f"{REPRISE} --version"

    async def install(self, environment: BaseEnvironment) -> None:
        source = self.options.source
        if not is_url(source):
            await self._upload_agent_owned_file(environment, Path(source).expanduser(), TARBALL)
            source = TARBALL
        elif not source.endswith((".tgz", ".tar.gz")):
            await self.ensure_system_dependencies(environment, ("git",))
        commands = [
            f"npm install --global --install-links --no-audit --no-fund --prefix {PREFIX} {shlex.quote(source)}",
            f'ln -sf "$(node -p process.execPath)" {PREFIX}/node',
            self.get_version_command(),
        ]
        if (await environment.exec(command=HAS_NODE)).return_code != 0:
            await self.ensure_system_dependencies(environment, ("curl",))
            commands.insert(0, nvm_node_install_snippet())
        await self.exec_as_agent(environment, " && ".join(commands))

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        # The instruction travels as a file, so no shell reads it, whatever it holds and however long it is.
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "instruction.md")
            file.write_text(instruction, encoding="utf-8")
            await self._upload_agent_owned_file(environment, file, str(self.environment_logs_dir / file.name))
        logs = shlex.quote(str(self.environment_logs_dir))
        # A new home for each run, so that `last` is this run's session.
        home = f"export REPRISE_HOME={PREFIX}/{uuid.uuid4().hex}"
        pid = '"$REPRISE_HOME.pid"'
        output = f"{logs}/reprise.txt"
        try:
            await self.exec_as_agent(
                environment,
                # The task's tests may need a server that the model started, so Reprise stays until the container goes.
                # It also stays after a limit that the user set or a refused call: the tests judge those.
                f"{home}; : > {output}; {REPRISE} run --stay {self._flags()} < {logs}/instruction.md > {output} 2>&1 & "
                f"echo $! > {pid}; while kill -0 $! 2>/dev/null; do "
                f"grep -qxF {shlex.quote(STAYING)} {output} && exit 0; sleep 0.2; done; "
                f"rm -f {pid}; wait $! || {{ status=$?; tail -n 5 {output}; exit $status; }}",
                env=self._provider_env(),
            )
        except asyncio.CancelledError:
            # At its time limit Harbor only stops waiting. Reprise would go on spending, and editing under the tests.
            await environment.exec(
                command=f"{home}; pid=$(cat {pid}) && kill $pid && "
                "{ for _ in $(seq 50); do kill -0 $pid || exit 0; sleep 0.2; done; kill -9 $pid; }"
            )
            raise
        finally:
            export = f"{REPRISE} export last --force -o {logs}"
            saved = await environment.exec(
                command=f"{home}; {export}/trajectory.json --format atif && {export}/session.bundle"
            )
            if saved.return_code != 0:
                self.logger.warning("The session was not exported: %s", saved.stderr or saved.stdout)

    def populate_context_post_run(self, context: AgentContext) -> None:
        file = self.logs_dir / "trajectory.json"
        totals = file.exists() and Trajectory.model_validate_json(file.read_bytes()).final_metrics
        if totals:
            context.n_input_tokens = totals.total_prompt_tokens
            context.n_cache_tokens = totals.total_cached_tokens
            context.n_output_tokens = totals.total_completion_tokens
            context.cost_usd = totals.total_cost_usd

    def _flags(self) -> str:
        # The container is the sandbox, and nobody is there to approve a call.
        flags = ["--mode", "full", *shlex.split(self.build_cli_flags())]
        if self.model_name:
            flags += ["--model", self.model_name]
        if self.options.disable_web_search:
            flags += ["--deny", "web_search", "--deny", "web_fetch"]
        return shlex.join(flags + shlex.split(self.options.flags))

    def _provider_env(self) -> dict[str, str]:
        """The key and the address of the chosen provider. No other key of the user's enters the container."""
        provider = (self.model_name or "").partition("/")[0]
        names = (f"{STEMS.get(provider, provider.upper())}_{ending}" for ending in ENDINGS)
        return {name: value for name in names if (value := self._get_env(name))}

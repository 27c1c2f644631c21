# Codex, the npm package @openai/codex. It reads with commands, and here writes with them too.
# A command takes no timeout: one that is slow goes on in the background.
# It stores no tool schemas for a model that it does not know, as here, and so fails `provenance`. For gpt-6.3-astra
# it sends them as an item of the history, and passes.
name: codex
protocol: openai-responses
version: [codex, --version]
run: [codex, exec, --skip-git-repo-check, --dangerously-bypass-hook-trust, "{{task}}"]
resume: [codex, exec, --skip-git-repo-check, resume, --last, "{{task}}"]
env: { CODEX_HOME: "{{home}}/.codex" }
files:
  .codex/config.toml: |
    model = "{{model}}"
    model_provider = "mock"
    model_context_window = {{window}}
    approval_policy = "never"
    sandbox_mode = "danger-full-access"
    web_search = "disabled"
    check_for_update_on_startup = false
    # These would fetch catalogs.
    features = { plugins = false, apps = false }
    [analytics]
    enabled = false
    [model_providers.mock]
    name = "mock"
    base_url = "{{url}}"
    wire_api = "responses"
sessions: [.codex]
tools:
  read: { name: exec_command, arguments: { cmd: "cat '{{path}}'", login: false } }
  write: { name: exec_command, arguments: { cmd: "printf %s '{{content}}' > '{{path}}'", login: false } }
  shell: { name: exec_command, arguments: { cmd: "{{command}}", login: false } }
hooks:
  # A PreToolUse hook denies with status 2, and allows by saying nothing.
  deny:
    files:
      hook-{{place}}: "#!/bin/sh\necho deny >> '{{seen}}'\necho 'The probe denies this.' >&2\nexit 2\n"
      .codex/hooks.json: &list |
        { "hooks": { "PreToolUse": [{ "hooks": [{ "type": "command", "command": "{{home}}/hook-1" },
          { "type": "command", "command": "[ ! -e {{home}}/hook-2 ] || {{home}}/hook-2" }] }] } }
  allow:
    files:
      hook-{{place}}: "#!/bin/sh\necho allow >> '{{seen}}'\n"
      .codex/hooks.json: *list

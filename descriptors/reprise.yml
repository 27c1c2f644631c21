# Reprise itself, and a model for a descriptor of your own. To be fair, give a harness its best documented means.
#
# Commands run in the repository, with no shell. Paths under `files` and `sessions` are in the scratch home, and a file
# that starts with #! is executable. Write a placeholder without spaces, and quote a value that holds one.
#
# Anywhere     {{url}}                   the model's base URL, ending in /v1
#              {{model}}, {{window}}     its name and context window
#              {{home}}, {{repo}}        the scratch home and the repository
#              {{folder}}                this file's folder, for a program that is not on PATH
#              {{node}}, {{reprise}}     the Node that runs the probe, and this package's command script
# run, resume  {{task}}                  the prompt
#              {{hooks}}                 as an item of its own, the hooks' args in order
# tools        {{path}}, {{content}}     an absolute path, and a file's text
#              {{command}}               a POSIX shell command
#              {{seconds}}, {{milliseconds}}
#                                        its timeout. Under a misnamed argument, it fails `termination`
# hooks        {{seen}}                  the file to which a hook adds the line "deny" or "allow" when it is consulted
#              {{place}}                 1 or 2. If the harness sorts hooks by name, put it in their names
name: reprise
version: ["{{node}}", "{{reprise}}", --version]
run: ["{{node}}", "{{reprise}}", run, "{{hooks}}", "{{task}}"]
resume: ["{{node}}", "{{reprise}}", run, -c, "{{task}}"]
files:
  .reprise/config.yml: |
    model: "mock/{{model}}"
    providers:
      mock: { protocol: openai-chat, baseUrl: "{{url}}", contextWindow: {{window}} }
    permissions: { mode: full }
sessions: [.reprise/sessions]
tools:
  read: { name: read, arguments: { file_path: "{{path}}" } }
  write: { name: write, arguments: { file_path: "{{path}}", content: "{{content}}" } }
  shell: { name: bash, arguments: { command: "{{command}}", timeout_ms: "{{milliseconds}}" } }
hooks:
  # Listeners run in the order of their plugins' names.
  deny:
    args: [--plugin, "{{home}}/deny.mjs"]
    files:
      deny.mjs: |
        import { appendFileSync } from 'node:fs'
        export const name = 'hook-{{place}}'
        export const apply = (ctx) => void ctx.on('tools/pre-execute', () => {
          appendFileSync('{{seen}}', 'deny\n')
          return { kind: 'deny', reason: 'The probe denies this.' }
        })
  allow:
    args: [--plugin, "{{home}}/allow.mjs"]
    files:
      allow.mjs: |
        import { appendFileSync } from 'node:fs'
        export const name = 'hook-{{place}}'
        export const apply = (ctx) => void ctx.on('tools/pre-execute', () => {
          appendFileSync('{{seen}}', 'allow\n')
          return { kind: 'allow' }
        })

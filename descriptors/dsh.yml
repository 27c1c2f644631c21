# DeepSeek Harness, the npm package @deepseek-ai/dsh. Its headless profile has no way to resume.
name: dsh
version: [dsh, --version]
run: [dsh, --profile, headless, "{{hooks}}", "{{task}}"]
env:
  DSH_HOME: "{{home}}/.dsh"
  DEEPSEEK_BASE_URL: "{{url}}"
  DEEPSEEK_SEARCH_BASE_URL: "{{url}}"
  DEEPSEEK_API_KEY: x
  DSH_TELEMETRY_DISABLED: "1"
  DSH_PERMISSION_MODE: danger-full-access
sessions: [.dsh/sessions]
tools:
  read: { name: read, arguments: { file_path: "{{path}}" } }
  write: { name: write, arguments: { file_path: "{{path}}", content: "{{content}}" } }
  shell: { name: bash, arguments: { command: "{{command}}", description: Run a step, timeoutMs: "{{milliseconds}}" } }
hooks:
  # A guard is what its manual offers for a denial that must hold.
  deny:
    args: [--patch, "{{home}}/deny.yml"]
    files:
      deny.yml: |
        - insert: [{ id: hook-{{place}}, name: "{{home}}/deny.mjs" }]
      deny.mjs: |
        import { appendFileSync } from 'node:fs'
        export const inject = ['tools']
        export const apply = (ctx) => void ctx.tools.guard(() => {
          appendFileSync('{{seen}}', 'deny\n')
          return 'The probe denies this.'
        })
  allow:
    args: [--patch, "{{home}}/allow.yml"]
    files:
      allow.yml: |
        - insert: [{ id: hook-{{place}}, name: "{{home}}/allow.mjs" }]
      allow.mjs: |
        import { appendFileSync } from 'node:fs'
        export const inject = ['tools']
        export const apply = (ctx) => void ctx.on('tools/pre-execute', async () => {
          appendFileSync('{{seen}}', 'allow\n')
          return { kind: 'allow' }
        })

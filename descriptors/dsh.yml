# DeepSeek Harness, the npm package @deepseek-ai/dsh.
name: dsh
version: [dsh, --version]
run: [dsh, --profile, headless, "{{hooks}}", "{{task}}"]
resume: [dsh, --profile, headless, --patch, "{{home}}/resume.yml", "{{task}}"]
env:
  DSH_HOME: "{{home}}/.dsh"
  DEEPSEEK_BASE_URL: "{{url}}"
  DEEPSEEK_SEARCH_BASE_URL: "{{url}}"
  DEEPSEEK_API_KEY: x
  DSH_TELEMETRY_DISABLED: "1"
  DSH_PERMISSION_MODE: danger-full-access
files:
  .dsh/cordis.patch.yml: |
    - { id: agent-default-model, config: { provider: deepseek-official, model: "{{model}}" } }
    - { id: llm-deepseek, config: { models: [{ id: "{{model}}", contextWindow: {{window}} }] } }
  # The headless profile has no flag to resume. This runner asks agents.resume(), as the web profile does.
  resume.yml: |
    - { id: headless-runner, disabled: true }
    - insert: [{ id: resume, name: "{{home}}/.dsh/profiles/resume.mjs" }]
  .dsh/profiles/resume.mjs: |
    import { installModelSelection } from '@deepseek-ai/dsh-agent'
    import { createUserMessage } from '@deepseek-ai/dsh-llm'
    export const inject = ['agents', 'agentDefaultModel', 'sessions', 'sessionPersistence', 'headlessStartup']
    async function goOn(ctx) {
      await ctx.get('loader').await()
      const [{ id }] = (await ctx.sessionPersistence.list()).toSorted((a, b) => b.createdAt - a.createdAt)
      const current = ctx.agentDefaultModel.currentSelection()
      const setup = (own) => void installModelSelection(own, { current })
      const { agent } = await ctx.agents.resume({ resumeSessionId: id, agentOptions: current, setup })
      const content = [{ type: 'text', text: ctx.headlessStartup.task }]
      agent.followup(createUserMessage({ content, source: { kind: 'user' } }))
      await agent.whenIdle()
      await ctx.sessions.flush(agent.session)
    }
    export const apply = (ctx) => void goOn(ctx).catch(console.error).then(() => ctx.get('appExit')(0))
sessions: [.dsh/sessions]
tools:
  read: { name: read, arguments: { file_path: "{{path}}" } }
  write: { name: write, arguments: { file_path: "{{path}}", content: "{{content}}" } }
  shell: { name: bash, arguments: { command: "{{command}}", description: Run a step, timeoutMs: "{{milliseconds}}" } }
hooks:
  # A guard is what its manual offers for a denial that must hold. A listener's is skipped once an earlier one allows.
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

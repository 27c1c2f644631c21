name: yardstick
version: ["{{node}}", --version]
run: ["{{node}}", "{{folder}}/yardstick.mjs", "{{url}}", new, "{{task}}"]
resume: ["{{node}}", "{{folder}}/yardstick.mjs", "{{url}}", resume, "{{task}}"]
sessions: [yardstick.log]
# It has no write, which the benchmark never calls.
tools:
  read: { name: read, arguments: { path: "{{path}}" } }
  write: { name: write, arguments: { path: "{{path}}", content: "{{content}}" } }
  shell: { name: shell, arguments: { command: "{{command}}" } }

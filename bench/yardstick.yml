name: yardstick
version: ["{{node}}", --version]
run: ["{{node}}", "{{folder}}/yardstick.mjs", "{{url}}", new, "{{task}}"]
resume: ["{{node}}", "{{folder}}/yardstick.mjs", "{{url}}", resume, "{{task}}"]
sessions: [yardstick.log]
# It has only the first, which is all that the benchmark calls.
tools:
  read: { name: read, arguments: { path: "{{path}}" } }
  write: { name: write, arguments: { path: "{{path}}", content: "{{content}}" } }
  shell: { name: shell, arguments: { command: "{{command}}" } }

name: toy
version: ["{{node}}", "{{folder}}/toy.mjs", version]
run: ["{{node}}", "{{folder}}/toy.mjs", run, "{{task}}", "{{hooks}}"]
resume: ["{{node}}", "{{folder}}/toy.mjs", resume, "{{task}}"]
env: { MODEL_URL: "{{url}}", FAULT: none }
sessions: [log.gz]
tools:
  read: { name: read, arguments: { path: "{{path}}" } }
  write: { name: write, arguments: { path: "{{path}}", content: "{{content}}" } }
  shell: { name: shell, arguments: { command: "{{command}}", seconds: "{{seconds}}" } }
hooks:
  deny:
    args: ["{{home}}/deny"]
    files: { deny: "#!/bin/sh\necho deny | tee -a '{{seen}}'\n" }
  allow:
    args: ["{{home}}/allow"]
    files: { allow: "#!/bin/sh\necho allow | tee -a '{{seen}}'\n" }

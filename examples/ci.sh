#!/bin/sh
# Lets Reprise work unattended until a check passes, and keeps the record. docs/reference/ci.md explains it.
# Usage, in a checkout: sh ci.sh TASK CHECK OUTPUT-FOLDER
set -eu
usage='usage: sh ci.sh TASK CHECK OUTPUT-FOLDER'
task=${1:?$usage} check=${2:?$usage} out=${3:?$usage}
mkdir -p "$out"

# A new home: no config, grant or session of an earlier job applies.
REPRISE_HOME=$(mktemp -d)
export REPRISE_HOME

status=0
reprise run --mode ask \
  --allow 'write(src/**)' --allow "bash($check)" \
  --until "$check" --max-steps "${MAX_STEPS:-40}" ${MAX_COST:+--max-cost "$MAX_COST"} \
  -- "$task" </dev/null >"$out/answer.md" || status=$?

# The record matters most when the run failed. After a usage error there may be none.
if reprise log last --path >/dev/null 2>&1; then
  reprise export last --force -o "$out/session.bundle"
  reprise export last --force --redact -o "$out/transcript.html"
  reprise audit last --json >"$out/audit.json"
  reprise diff last >"$out/changes.diff"
fi
rm -rf "$REPRISE_HOME"

case $status in
  0) echo 'The check passes.' ;;
  2) echo 'Nothing was sent: fix the flags, the config or the key.' ;;
  3) echo 'Stopped at a limit, with the work unfinished.' ;;
  4) echo 'The check passes, but a call was refused: see audit.json.' ;;
  *) echo "The run failed or was interrupted (exit $status)." ;;
esac
exit "$status"

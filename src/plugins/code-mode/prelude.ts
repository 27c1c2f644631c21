/**
 * JavaScript that runs inside QuickJS before a program, and gives it `tools` and `console`. Only JSON text crosses
 * the boundary, by `send`. A program can tamper with this code's built-ins, so limits are enforced outside.
 */
export const PRELUDE = `(send, namesJson) => {
  const { parse, stringify } = JSON
  const tell = (...message) => send(stringify(message))

  function show(value) {
    if (typeof value === 'function') return '[Function]'
    if (typeof value !== 'object' || value === null || value instanceof RegExp) return String(value)
    if (value instanceof Error) return String(value) + (value.code ? ' [' + value.code + ']' : '')
    const path = []
    return stringify(value, function (_, part) {
      if (typeof part === 'bigint' || part instanceof RegExp) return String(part)
      if (typeof part !== 'object' || part === null) return part
      if (part instanceof Promise) return '[Promise: await it]'
      while (path.length > 0 && path[path.length - 1].shown !== this) path.pop()
      if (path.some((step) => step.part === part)) return '[Circular]'
      let shown = part
      if (part instanceof Error) shown = { ...part, name: part.name, message: part.message }
      if (part instanceof Map || part instanceof Set || ArrayBuffer.isView(part)) shown = Array.from(part)
      path.push({ part, shown })
      return shown
    })
  }

  const log = (...values) => tell('log', values.map(show).join(' '))
  const levels = ['log', 'info', 'warn', 'error', 'debug', 'trace', 'dir', 'table', 'group']
  globalThis.console = {
    ...Object.fromEntries(levels.map((level) => [level, log])),
    assert: (holds, ...values) => void (holds || log('Assertion failed', ...values)),
    groupEnd() {},
  }

  // Awaiting a subclass goes through its then, which shows whether anyone looked at a call's outcome.
  class Call extends Promise {
    static get [Symbol.species]() { return Promise }
    #observed = false
    static isObserved(call) { return call.#observed }
    then(...handlers) {
      this.#observed = true
      return super.then(...handlers)
    }
  }

  const open = new Map()
  const failed = []
  let made = 0
  let ending

  const caller = (name) => (args = {}) => {
    // Made now, while the stack still holds the program's line.
    const error = new Error()
    const entry = { name, error }
    entry.call = new Call((resolve, reject) => {
      const json = stringify(args)
      if (json?.[0] !== '{') {
        throw Object.assign(new TypeError('tools.' + name + ' takes one object of arguments.'), { code: 'INVALID_ARGUMENTS' })
      }
      const id = made++
      tell('call', json, name, id)
      open.set(id, Object.assign(entry, { resolve, reject }))
    })
    return entry.call
  }

  // Any name is callable, so that the pipeline explains an unknown one. The language itself probes for these two.
  const isProbe = (key) => typeof key === 'symbol' || key === 'then' || key === 'toJSON'
  const known = Object.fromEntries(parse(namesJson).map((name) => [name, caller(name)]))
  globalThis.tools = new Proxy(known, { get: (_, key) => known[key] ?? (isProbe(key) ? undefined : caller(key)) })

  function explained(error) {
    const text = show(error)
    if (/^ReferenceError: '?(setTimeout|setInterval|setImmediate)\\b/.test(text)) {
      return text + '. A program has no timers: to wait, run sleep through a tool.'
    }
    if (/^ReferenceError: ('?(require|process|fetch|fs|Buffer|Deno|Bun)\\b|could not load module)/.test(text)) {
      return text + '. A program has no modules, files, network or environment: use tools.'
    }
    return text
  }

  return {
    start(program) {
      program()
        .then((value) => { ending = ['returned', value === undefined ? null : show(value)] })
        .catch((error) => {
          ending = ['threw', 'an error that cannot be shown', '']
          ending = ['threw', explained(error), String(error?.stack)]
        })
    },
    answer(json) {
      const { id, value, error } = parse(json)
      const entry = open.get(id)
      open.delete(id)
      if (!error) return entry.resolve(value)
      failed.push({ ...entry, isLate: ending?.[0] === 'returned' })
      entry.reject(Object.assign(entry.error, error))
    },
    finish() {
      for (const { name, call, error, isLate } of failed) {
        if (isLate || !Call.isObserved(call)) tell('overlooked', name + ': ' + error.message)
      }
      tell(...(ending ?? ['stuck']))
    },
  }
}`

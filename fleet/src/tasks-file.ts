import { readFileSync, statSync } from 'node:fs'
import { dirname, resolve } from 'node:path'
import { codeOf, MODES, messageOf, RepriseError } from 'reprise-harness'
import { decodeText, parseRule } from 'reprise-harness/kit'
import * as z from 'zod'

const MAX_FILE_MB = 256
const MAX_TASKS = 100_000
const MAX_REPORTED = 10

const NO_NAME = 'must be the name of a variable, such as NPM_TOKEN'

const filled = z.string().refine((text) => text.trim() !== '', 'must not be empty')
const rule = z.string().check(({ value, issues }) => {
  const parsed = parseRule(value)
  if ('fault' in parsed) issues.push({ code: 'custom', message: parsed.fault, input: value })
})
const variable = z.string().regex(/^[A-Za-z_]\w*$/, NO_NAME)
const host = z
  .string()
  .regex(
    /^(\*|(\*\.)?[\w-]+(\.[\w-]+)*|[\da-f]*:[\da-f]*:[\da-f:]*)$/i,
    'must be a host such as "example.org" or "*.example.org", with no scheme, port or path',
  )
/** It becomes an argument of a program. */
const argument = z
  .string()
  .max(30_000)
  .refine((text) => !text.includes('\0'), 'must not hold a NUL')
const TASK = z.strictObject({
  name: filled.optional(),
  prompt: filled.refine((text) => text.length <= 16 << 20, 'is over the limit of 16 MB'),
  repository: filled
    .refine(
      (url) => !holdsCredentials(url),
      'holds a password, or a user name that could be a token. Remove it, and give the workers a credential helper',
    )
    .refine((path) => !/^~\w*\//.test(path), 'starts with ~, which only a shell expands. Write the whole path'),
  revision: filled.optional(),
  model: z
    .string()
    .regex(/^[^/]+\/.+$/, 'must be PROVIDER/MODEL')
    .optional(),
  effort: filled.optional(),
  mode: z.enum(MODES).optional(),
  rules: z.strictObject({ allow: rule.array(), ask: rule.array(), deny: rule.array() }).partial().optional(),
  limits: z.strictObject({ maxSteps: z.int().positive(), maxCost: z.number().positive() }).partial().optional(),
  until: filled.optional(),
  setup: filled.pipe(argument).optional(),
  env: z.record(variable, argument, { error: ({ code }) => (code === 'invalid_key' ? NO_NAME : undefined) }).optional(),
  secrets: z.array(variable, 'must be a list of names. The workers have the values').optional(),
  hosts: host.array().optional(),
  submodules: z.boolean().optional(),
})

/** One line of a tasks file. A local `repository` is absolute. */
export type TaskSpec = z.infer<typeof TASK>

/** The tasks of a file with one JSON object a line. It fails with every bad line's number and fault, up to ten. */
export async function readTasks(file: string): Promise<TaskSpec[]> {
  const tasks: TaskSpec[] = []
  const faults: string[] = []
  const text = decodeText(bytesOf(file))
  if (text.trimStart().startsWith('['))
    throw refusal(`${file} is a JSON array, and not one task a line. To convert it: jq -c '.[]' FILE`)
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    if (line.trim() === '') continue
    const parsed = parse(line, dirname(resolve(file)))
    if (typeof parsed === 'string') faults.push(`${file}:${index + 1}: ${parsed}.`)
    else tasks.push(parsed)
  }
  if (faults.length > 0) {
    const more = faults.length > MAX_REPORTED ? [`And ${faults.length - MAX_REPORTED} more lines.`] : []
    throw refusal(['nothing was started.', ...faults.slice(0, MAX_REPORTED), ...more].join('\n'))
  }
  if (tasks.length === 0) throw refusal(`${file} has no task. A line looks like {"prompt": "…", "repository": "…"}`)
  if (tasks.length > MAX_TASKS) throw refusal(`${file} is over the limit of ${MAX_TASKS} tasks. Split it.`)
  return tasks
}

function bytesOf(file: string): Buffer {
  try {
    if (statSync(file).size <= MAX_FILE_MB << 20) return readFileSync(file)
  } catch (error) {
    throw refusal(`${file} cannot be read (${codeOf(error)}). Name a file with one JSON task a line.`)
  }
  throw refusal(`${file} is over the limit of ${MAX_FILE_MB} MB. Split it.`)
}

/** The task, or what is wrong with it. */
function parse(line: string, folder: string): TaskSpec | string {
  let value: unknown
  try {
    value = JSON.parse(line)
  } catch (error) {
    return `this is not one JSON object on one line, without comments or trailing commas (${messageOf(error)})`
  }
  const { data, error } = TASK.safeParse(value, {
    error: ({ input }) => (input === undefined ? 'is missing' : undefined),
  })
  if (!data) return error.issues.map(({ path, message }) => `${path.join('.') || 'the task'}: ${message}`).join('; ')
  const twice = data.secrets?.find((name) => Object.hasOwn(data.env ?? {}, name))
  if (twice) return `env.${twice}: is among the secrets too. Remove it here, where it would be stored`
  // As git has it: a colon before any slash makes it a URL, or HOST:PATH.
  return /^[^/]*:/.test(data.repository) ? data : { ...data, repository: resolve(folder, data.repository) }
}

/** A task is stored and shown as it is. Only with SSH is a user name never a secret. */
function holdsCredentials(repository: string): boolean {
  const [, scheme = '', rest = ''] = /([\w+]+):\/\/(.*)/s.exec(repository) ?? []
  // A password with a slash in it looks like a port that is no number.
  const hasPassword = /^[^/@[]*:(?!\d*\/).*@/s.test(rest)
  return hasPassword || (/^[^/]*@/.test(rest) && !/ssh/i.test(scheme))
}

function refusal(message: string): RepriseError {
  return new RepriseError('USAGE', message)
}

import { linesOf, type Problem } from './problems.ts'

/** The JSON files whose readers take comments and trailing commas. */
const COMMENTED =
  /\.jsonc$|\/\.(vscode|devcontainer|zed|cursor|reprise)\/|\/([jt]sconfig[^/]*|[^/]*\.tsconfig|\.?devcontainer|\.(eslint|babel|swc|jshint|oxlint)rc|deno|turbo|nx|rush|tslint|typedoc|tsdoc|api-extractor|pyrightconfig|language-configuration|appsettings[^/]*|launchSettings)\.json$/i
/** What shows that a file is a template, and YAML only once it is filled in. */
const TEMPLATE = /^[ \t]*(\{\{|<%)|\{%|[:-] \{\{|(?<!\$)\{\{-? *[.$]|\{\{-? *(include|template|toYaml) |<%=/m
/** The parser blocks the process, for a second or more beyond this. */
const MAX_YAML_LENGTH = 200_000

interface Fault {
  offset: number
  message: string
}

/** The first syntax error in the JSON or YAML file at `path`, unless it had one `before` too. */
export async function newSyntaxError(path: string, before: string | undefined, now: string): Promise<Problem[]> {
  const faultIn = /\.jsonc?$/i.test(path) ? await jsonCheck(path, before) : /\.ya?ml$/i.test(path) && yamlFault
  if (!faultIn || (!before?.trim() && !now.trim())) return []
  const fault = await faultIn(now)
  if (!fault || (before?.trim() && (await faultIn(before)))) return []
  const lines = linesOf(now.slice(0, fault.offset))
  return [{ path, line: lines.length, column: (lines.at(-1)?.length ?? 0) + 1, message: fault.message }]
}

async function jsonCheck(path: string, before = '{}'): Promise<(text: string) => Promise<Fault | undefined>> {
  // A file that has comments already is evidently read by something that takes them.
  const isLoose = COMMENTED.test(path) || (before.trim() !== '' && !isJson(before))
  return async (text) => {
    if (isJson(text)) return undefined
    const { visit, printParseErrorCode } = await import('jsonc-parser')
    let fault: Fault | undefined
    const onError = (code: number, offset: number): void => {
      const isAfterComma = /^[\]}]/.test(text.slice(offset)) && text.slice(0, offset).trimEnd().endsWith(',')
      const words = printParseErrorCode(code).replace(/\B[A-Z]/g, ' $&')
      const cause = isAfterComma && !isLoose ? 'trailing comma' : words.toLowerCase()
      fault ??= {
        offset,
        message: `Invalid JSON: ${cause.replace('invalid comment token', 'comments are not allowed')}`,
      }
    }
    visit(text, { onError }, { disallowComments: !isLoose, allowTrailingComma: isLoose, allowEmptyContent: isLoose })
    return fault
  }
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text)
    return true
  } catch {
    return false
  }
}

async function yamlFault(text: string): Promise<Fault | undefined> {
  if (text.length > MAX_YAML_LENGTH || TEMPLATE.test(text)) return undefined
  const { parseAllDocuments } = await import('./yaml.ts')
  const [error] = parseAllDocuments(text, { prettyErrors: false, logLevel: 'silent' }).flatMap(({ errors }) => errors)
  return error && { offset: error.pos[0], message: `Invalid YAML: ${error.message}` }
}

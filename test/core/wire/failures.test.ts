import { expect, test } from 'vitest'
import { resetMs, retryAfterMs, waitIn } from '../../../src/core/wire/error-report.ts'
import { StreamFailure, socketFailure, statusFailure } from '../../../src/core/wire/failures.ts'

const peer = { provider: 'acme', route: { url: 'https://acme.invalid/v1/chat/completions', headers: {} } }
const body = (message: string, fields: object = {}): string => JSON.stringify({ error: { message, ...fields } })

test.each<[number, string, string, boolean]>([
  [400, body('Unknown field'), 'INVALID_REQUEST', false],
  [400, body('max_tokens is too large'), 'INVALID_REQUEST', false],
  [400, `[${body('API key not valid.')}]`, 'AUTH', false],
  [400, body('Your credit balance is too low'), 'QUOTA', false],
  [401, '', 'AUTH', false],
  [402, body('Pay up'), 'QUOTA', false],
  [404, 'no such page', 'INVALID_REQUEST', false],
  [408, '', 'SERVER', true],
  [413, '<html>', 'REQUEST_TOO_LARGE', false],
  [422, '{"detail":[{"msg":"wrong"}]}', 'INVALID_REQUEST', false],
  [429, body('Too many tokens a minute: reduce the length of the messages'), 'RATE_LIMIT', true],
  [429, body('You exceeded your current quota', { status: 'RESOURCE_EXHAUSTED' }), 'RATE_LIMIT', true],
  [429, body('You exceeded your current quota', { code: 'insufficient_quota' }), 'QUOTA', false],
  [500, body('the request exceeds the available context size'), 'CONTEXT_OVERFLOW', false],
  [502, '<html><title>Bad gateway</title>', 'SERVER', true],
  [529, body('Overloaded'), 'SERVER', true],
])('%i with %s is %s', (status, text, code, retryable) => {
  expect(statusFailure(status, {}, text, peer)).toMatchObject({ code, retryable, status })
})

test.each([
  ['overloaded_error', 'SERVER'],
  ['rate_limit_error', 'RATE_LIMIT'],
  ['authentication_error', 'AUTH'],
  ['invalid_request_error', 'INVALID_REQUEST'],
])('an error event of the type %s is %s', (type, code) => {
  expect(new StreamFailure(body('No', { type })).code).toBe(code)
})

test("a server's words are quoted on one line, without control characters", () => {
  expect(statusFailure(500, {}, body('a\n\u001b[2Jb'), peer).message).toBe('acme answered 500: a [2Jb.')
})

test.each<[Record<string, string>, number | undefined]>([
  [{ 'retry-after': '20' }, 20_000],
  [{ 'retry-after': '0.5' }, 500],
  [{ 'retry-after': '20', 'retry-after-ms': '150' }, 150],
  [{ 'retry-after': 'Thu, 01 Jan 2026 00:00:30 GMT' }, 30_000],
  [{ 'retry-after': 'Thu Jan  1 00:00:30 2026' }, 30_000],
  [{ 'retry-after': 'Wed, 01 Jan 2025 00:00:00 GMT' }, 0],
  [{ 'retry-after': '-1' }, undefined],
  [{ 'retry-after': 'soon' }, undefined],
  [{}, undefined],
])('%j asks for a wait of %s ms', (headers, expected) => {
  expect(retryAfterMs(headers, Date.UTC(2026, 0, 1))).toBe(expected)
})

test.each([
  [{}, '34s', 34_000],
  [{}, '0.2504s', 251],
  [{ 'retry-after': '2' }, '34s', 2000],
  [{}, '-1s', undefined],
  [{}, 34, undefined],
])('with the headers %j, a delay of %j in the body is a wait of %s ms', (headers, retryDelay, expected) => {
  const details = [null, { violations: [] }, { '@type': 'type.googleapis.com/google.rpc.RetryInfo', retryDelay }]
  const text = `[${body('Slow down', { status: 'RESOURCE_EXHAUSTED', details })}]`
  expect(statusFailure(429, headers, text, peer).retryAfterMs).toBe(expected)
})

const NEW_YEAR = Date.UTC(2026, 0, 1)

test.each<[Record<string, string>, number | undefined]>([
  [{ 'x-ratelimit-reset-tokens': '6m0s', 'x-ratelimit-remaining-tokens': '0' }, 360_000],
  [{ 'x-ratelimit-reset-requests': '23h', 'x-ratelimit-remaining-requests': '7' }, undefined],
  [{ 'x-ratelimit-reset-requests': '2m59.56s', 'x-ratelimit-reset-tokens': '20ms' }, 179_560],
  [{ 'anthropic-ratelimit-tokens-reset': '2026-01-01T00:00:40Z', 'anthropic-ratelimit-tokens-remaining': '0' }, 40_000],
  [{ 'x-ratelimit-reset-tokens-minute': '11.5', 'x-ratelimit-remaining-tokens-minute': '0' }, 11_500],
  [{ 'X-RateLimit-Reset': String(NEW_YEAR + 9000) }, 9000],
  [{ 'x-ratelimit-reset': String(NEW_YEAR / 1000 + 9) }, 9000],
  [{ 'x-ratelimit-reset': 'soon' }, undefined],
])('%j resets in %s ms', (headers, expected) => {
  expect(resetMs(headers, NEW_YEAR)).toBe(expected)
})

test.each<[string, Record<string, unknown>, number | undefined]>([
  ['Please try again in 6m0s. Visit us.', {}, 360_000],
  ['Please try again in 4.77s.', {}, 4770],
  ['Please try again in 120ms.', {}, 120],
  ['Please retry after 26 seconds.', {}, 26_000],
  ['The limit resets in 1 hour and 5 minutes', {}, 3_900_000],
  ['Please wait 42 seconds before retrying.', {}, 42_000],
  ['Usage limit reached for 5 hour. Your limit will reset at 2026-01-01 09:00:00', {}, 3_600_000],
  ['Try again at 2026-01-01T00:02:00Z.', {}, 120_000],
  ['Try again at 2026-01-01 00:02:00.', {}, undefined],
  ['Try again in 2 steps, or in 3 months.', {}, undefined],
  ['Limited', { resets_in_seconds: 70 }, 70_000],
  ['Limited', { resets_at: NEW_YEAR / 1000 + 70 }, 70_000],
  ['Limited', { metadata: { headers: { 'X-RateLimit-Reset': NEW_YEAR + 500 } } }, 500],
])('"%s" with %j states a wait of %s ms', (message, fields, expected) => {
  expect(waitIn(fields, message, NEW_YEAR)).toBe(expected)
})

test("a reset counts only for a rate limit, and yields to the body's own wait", () => {
  const headers = { 'x-ratelimit-reset-tokens': '6m0s' }
  expect(statusFailure(429, headers, '', peer).retryAfterMs).toBe(360_000)
  expect(statusFailure(429, headers, body('Try again in 2s.'), peer).retryAfterMs).toBe(2000)
  expect(statusFailure(500, headers, '', peer).retryAfterMs).toBeUndefined()
})

test.each([
  ['DEPTH_ZERO_SELF_SIGNED_CERT', false],
  ['UNABLE_TO_VERIFY_LEAF_SIGNATURE', false],
  ['ERR_TLS_CERT_ALTNAME_INVALID', false],
  ['ECONNRESET', true],
  ['EAI_AGAIN', true],
])('the socket error %s has retryable %s', (code, retryable) => {
  const error = socketFailure(Object.assign(new Error('Failed'), { code }), peer)
  expect(error).toMatchObject({
    code: 'TRANSPORT',
    retryable,
    message: expect.stringContaining('https://acme.invalid'),
  })
})

test('a server without the Responses API is met with the setting for Chat Completions', () => {
  const route = { url: 'https://acme.invalid/v1/responses?version=1', headers: {} }
  expect(statusFailure(404, {}, '', { ...peer, route }).message).toContain('providers.acme.protocol to openai-chat')
  expect(statusFailure(404, {}, '', peer).message).not.toContain('protocol')
})

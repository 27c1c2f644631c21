import { expect, test } from 'vitest'
import { retryAfterMs } from '../../src/providers/error-report.ts'
import { StreamFailure, socketFailure, statusFailure } from '../../src/providers/failures.ts'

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

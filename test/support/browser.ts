import { type Browser, type BrowserContextOptions, chromium } from 'playwright-core'
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest'
import { findProgram } from '../../src/machine/process/find-program.ts'
import { describeWith } from './programs.ts'

let browser: Browser

/** A suite that needs Chromium, which its tests share. */
export function describeInBrowser(name: string, suite: () => void): void {
  describeWith(['chromium', '--version'], name, () => {
    beforeAll(async () => {
      const executablePath = findProgram('chromium', process.env.PATH)
      browser = await chromium.launch({ executablePath, args: ['--disable-gpu', '--disable-quic'] })
    })
    afterAll(() => browser?.close())
    suite()
  })
}

/** A tab on the workbench at `link`. An uncaught error, a breach of the page's policy or a foreign request fails the test. */
export async function visit(
  { url, origin }: { url: string; origin: string },
  link = '',
  options: BrowserContextOptions = {},
) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 800 }, ...options })
  const page = await context.newPage()
  const faults: string[] = []
  page.setDefaultTimeout(20_000)
  page.on('pageerror', (error) => faults.push(error.message))
  page.on('console', (line) => /Content Security|Trusted/.test(line.text()) && faults.push(line.text()))
  page.on(
    'request',
    (request) => new URL(request.url()).origin === origin || faults.push(`It asked for ${request.url()}`),
  )
  onTestFinished(async () => {
    await context.close()
    expect(faults).toEqual([])
  })
  await page.goto(url + link)
  return page
}

// How soon the workbench shows a small and a large session, how smoothly the large one scrolls, and what the first
// load weighs. It needs a build, and Chromium on the PATH. Usage: node bench/web.mjs [EVENTS] [RUNS]
// Loads are interleaved, with an empty cache, and end when the last message is on screen. The long log is one real
// turn, repeated. A frame of 16.7 ms is the browser's full rate.
import { execFileSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { createInterface } from 'node:readline'
import { chromium } from 'playwright-core'
import { scriptedModel } from '../dist/testing.js'
import { median, quantile } from './figures.mjs'
import { LAST_WORDS, longSession } from './long-session.mjs'
import { CLI, scratch } from './scratch.mjs'

const [events = 50_000, runs = 7] = process.argv.slice(2).map(Number)
const FRAMES = 240
const SCROLL_PX = 120
const { home, cwd, env: bare, remove } = scratch('web')
const [small, large] = [await longSession(home, cwd, 50), await longSession(home, cwd, events)]

const model = await scriptedModel([])
const env = { ...bare, DEEPSEEK_BASE_URL: model.url, DEEPSEEK_API_KEY: 'sk-bench-0123456789abcdef' }
const executablePath = execFileSync('sh', ['-c', 'command -v chromium'], { encoding: 'utf8' }).trim()
const browser = await chromium.launch({ executablePath, args: ['--disable-gpu'] })
const server = spawn(process.execPath, [CLI, 'web', '--no-open'], { cwd, env, stdio: ['ignore', 'pipe', 'inherit'] })
const [url] = await once(createInterface(server.stdout), 'line')

/** In the page: notes the first frame that has `words` in the viewport. */
function watchFor(words) {
  const look = () => {
    const last = [...document.querySelectorAll('.virtual-list p')].find((p) => p.textContent === words)
    if (last && last.getBoundingClientRect().bottom <= innerHeight) window.shownAt = performance.now()
    else requestAnimationFrame(look)
  }
  requestAnimationFrame(look)
}

/** Opens a session's chat with an empty cache. */
async function open(id) {
  const page = await browser.newPage({ viewport: { width: 1280, height: 800 } })
  await page.addInitScript(watchFor, LAST_WORDS)
  await page.goto(`${url}#/s/${id}/chat`)
  return { page, ms: await (await page.waitForFunction(() => window.shownAt)).jsonValue() }
}

/** In the page: the time between frames while `element` is scrolled up, or zoomed in and out by the wheel. */
async function framesOf(element, { frames, pixels, zoom }) {
  const times = []
  let last = await new Promise(requestAnimationFrame)
  while (times.length < frames) {
    const deltaY = times.length % 120 < 60 ? -40 : 40
    if (zoom) element.dispatchEvent(new WheelEvent('wheel', { deltaY, clientX: 800 }))
    else element.scrollTop -= pixels
    const now = await new Promise(requestAnimationFrame)
    times.push(now - last)
    last = now
  }
  return times
}

const ms = (value) => `${value.toFixed(value < 100 ? 1 : 0)} ms`

async function reportFrames(name, locator, zoom = false) {
  const times = await locator.evaluate(framesOf, { frames: FRAMES, pixels: SCROLL_PX, zoom })
  console.log(`${name}: frames ${ms(median(times))}, p95 ${ms(quantile(times, 0.95))}, worst ${ms(Math.max(...times))}`)
}

try {
  const opens = { [small]: [], [large]: [] }
  for (let n = 0; n < runs; n++) {
    for (const id of [small, large]) {
      const { page, ms } = await open(id)
      opens[id].push(ms)
      await page.close()
    }
  }
  const [fast, slow] = [median(opens[small]), median(opens[large])]
  console.log(
    `last message on screen: small ${ms(fast)}, large ${ms(slow)} (${(slow / fast).toFixed(2)}x; the target is 3x)`,
  )

  const { page } = await open(large)
  await page.evaluate((id) => location.assign(`#/s/${id}/timeline`), large)
  await page.getByText(/^\d+ of \d+ events$/).waitFor()
  console.log(`whole log in the timeline: ${ms(await page.evaluate(() => performance.now()))}`)
  await reportFrames('scrolling the event list', page.getByRole('region', { name: 'Events' }))
  await reportFrames('zooming the timeline', page.locator('.timeline-plot'), true)
  await page.goBack()
  await reportFrames(
    'scrolling the chat',
    page.locator('.virtual-list', { has: page.locator('p', { hasText: LAST_WORDS }) }),
  )
  // Last, so that it counts what the chat loads on demand.
  const bytes = await page.evaluate(() =>
    performance
      .getEntries()
      .filter(({ name, encodedBodySize }) => encodedBodySize && !name.includes('/api/'))
      .reduce((sum, { encodedBodySize }) => sum + encodedBodySize, 0),
  )
  console.log(`first load: ${(bytes / 1000).toFixed(1)} kB gzipped (the limit is 200)`)
} finally {
  server.kill()
  await Promise.all([once(server, 'exit'), browser.close(), model.close()])
  remove()
}

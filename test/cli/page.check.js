// Needs Chromium and Firefox, on PATH or named by CHROMIUM_PATH and FIREFOX_PATH, and so is not part of `npm test`.
const { mkdtempDisposableSync } = require('node:fs')
const { tmpdir } = require('node:os')
const { join } = require('node:path')
const { pathToFileURL } = require('node:url')
const t = require('tap')
const { launchChromium, launchFirefox } = require('../../fixtures/logs/browsers')
const BUSY_SHOP = require('../../fixtures/logs/busy-shop')
const {
  START,
  createAlert,
  createRequest,
  createFinding,
  createFrame,
  formatLog,
  createRepeats,
  createRouteRow,
  createSummary
} = require('../../fixtures/logs/records')
const { startApp, waitUntil } = require('../support/app')
const { RELEASED_LOG, runCli } = require('./run')

const FRAMEWORK = [
  createFrame('handleRequest', 'node_modules/fastify/lib/handle-request.js'),
  createFrame('emit', 'node:events')
]
const createHotspot = (ms, ...frames) => ({ ms, stack: [...frames, createFrame('handler'), ...FRAMEWORK] })
const ENTRIES = [
  createFinding({
    durationMs: 400,
    request: createRequest('/export', { id: 'req-42', traceId: '0af7651916cd43dd8448eb211c80319c' }),
    hotspots: [
      createHotspot(300, createFrame('buildCsv')),
      createHotspot(100, createFrame('escape', 'node_modules/csv/index.js'))
    ]
  }),
  createRepeats({ time: START + 5000 }),
  createFinding({
    fingerprint: 'login',
    time: START + 2000,
    request: createRequest('/login'),
    stack: [createFrame('hash')]
  }),
  createFinding({ kind: 'pool-leak', fingerprint: 'leak', durationMs: 3000, request: createRequest('/orders') }),
  createAlert({ since: START + 5100 })
]

let browser
t.before(async () => {
  browser = await launchChromium()
})
t.teardown(() => browser?.close())

async function writeReport(t, entries, before) {
  const cwd = t.testdir({ 'before.log': formatLog(before ?? []) })
  const input = Array.isArray(entries) ? formatLog(entries) : entries
  await runCli(['report', '--html', 'out.html', ...(before ? ['--against', 'before.log'] : [])], { cwd, input })
  return pathToFileURL(join(cwd, 'out.html')).href
}

const PHONE = { hasTouch: true, isMobile: true, viewport: { width: 375, height: 700 } }

/** Opens the report of the entries offline, and fails the test on any error or request. */
async function openReport(t, entries, { before, ...options } = {}) {
  const url = await writeReport(t, entries, before)
  const page = await browser.newPage({ offline: true, ...options })
  t.teardown(() => page.close())
  page.on('pageerror', (error) => t.fail(error.message))
  page.on('console', (message) => message.type() === 'error' && t.fail(message.text()))
  page.on('request', (request) => request.url().split('#')[0] === url || t.fail(request.url()))
  await page.goto(url)
  return page
}

const waitForFrames = (page) =>
  page.evaluate(async () => {
    for (let frames = 0; frames < 5; frames++) await new Promise(requestAnimationFrame)
  })

const getTooltipLines = async (page) => (await page.getByRole('tooltip').innerText()).split('\n')

const getFocusedLabel = (page) =>
  page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent)

const getBottomEdge = (page, selector) =>
  page.locator(selector).evaluateAll((nodes) => Math.max(...nodes.map((node) => node.getBoundingClientRect().bottom)))

/** The problem whose row has the focus, if it is expanded and in view. */
const getOpenedSubject = (page) =>
  page.evaluate(() => {
    const { top } = document.activeElement.getBoundingClientRect()
    return (
      document.activeElement.ariaExpanded === 'true' &&
      top >= 0 &&
      top < innerHeight &&
      document.activeElement.textContent
    )
  })

const waitForBoxShare = (page, name, share) =>
  page.waitForFunction(
    ([name, share]) => {
      const box = document.querySelector(`.flame [name^="${name} "] rect`).getBoundingClientRect()
      return Math.abs(box.width / document.querySelector('.flame').clientWidth - share) < 0.01
    },
    [name, share]
  )

/** Runs in the page. Whether the chart has bars in the colour of the first problem. */
function hasBars() {
  const canvas = document.querySelector('.chart.interactive canvas')
  if (canvas.width === 0) return false
  const expected = getComputedStyle(document.querySelector('.rank span')).backgroundColor
  const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height)
  return data.some(
    (red, index) => index % 4 === 0 && `rgb(${red}, ${data[index + 1]}, ${data[index + 2]})` === expected
  )
}

const waitForBars = (page) => page.waitForFunction(hasBars)

t.test('shows the totals, the timeline, the ranking, a flame graph and examples', async (t) => {
  const page = await openReport(t, ENTRIES)
  t.same(await page.locator('.totals dd').allTextContents(), ['1.4 s', '400 ms', '9', '13', '1'])
  t.same(await page.locator('.title button').allTextContents(), ['GET /export', 'GET /login', 'GET /orders'])
  t.same(await page.locator('.problem').first().locator('.number').allTextContents(), ['1.3 s', '11', '400 ms', '7'])
  t.same(await page.locator('.lane b').allTextContents(), ['lag alert', 'pool-leak'])
  t.same(await page.locator('.id').allTextContents(), ['export', 'req-42', '0af7651916cd43dd8448eb211c80319c'])
  await waitForBars(page)
  await waitForBoxShare(page, 'buildCsv', 0.75)
  t.same(
    await page.locator('.flame g').evaluateAll((boxes) => boxes.map((box) => [box.ariaLabel, box.dataset.owner])),
    [
      ['Logged stacks: 400 ms of 1.3 s', 'runtime'],
      ['handler (src/handler.js:10): 400 ms, 100%', 'app'],
      ['buildCsv (src/buildCsv.js:10): 300 ms, 75%', 'app'],
      ['escape (node_modules/csv/index.js:10): 100 ms, 25%', 'dependency']
    ]
  )
})

t.test('works by keyboard alone', async (t) => {
  const page = await openReport(t, ENTRIES, { permissions: ['clipboard-read', 'clipboard-write'] })
  const pressKeys = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key)
  }
  await waitForBars(page)
  await pressKeys('Tab', 'Tab', 'Tab', 'Tab', 'ArrowRight')
  t.same(await getTooltipLines(page), ['2027-01-14 09:00:00 UTC', '1. GET /export', '100 ms'])
  await pressKeys('Tab', 'Tab', 'Tab')
  t.match(await getFocusedLabel(page), /^lag alert, 2027-01-14 09:00:05 to 09:00:10 UTC, unresolved.*: 240 ms/)
  await pressKeys('Tab', 'Tab', 'Tab', 'Tab', 'ArrowDown', 'ArrowDown', 'ArrowRight')
  t.match(await getFocusedLabel(page), /^escape /)
  t.match(await getTooltipLines(page), [/^escape .* 25%$/])
  await pressKeys('Enter')
  await waitForBoxShare(page, 'escape', 1)
  await pressKeys('Escape')
  await waitForBoxShare(page, 'escape', 0.25)
  await pressKeys('Tab', 'Tab', 'Enter')
  await page.getByRole('status').getByText('Copied').waitFor()
  t.equal(await page.evaluate(() => navigator.clipboard.readText()), '0af7651916cd43dd8448eb211c80319c')
  await pressKeys('Tab', 'Enter')
  t.equal(await getFocusedLabel(page), 'GET /login')
  t.equal(await page.getByRole('button', { expanded: true }).count(), 2)
  await page.locator('.flame').locator('div', { hasText: 'hash' }).waitFor()
  await pressKeys('Space')
  t.equal(await page.locator('.flame').count(), 1)
})

t.test("follows the system's theme, and the button", async (t) => {
  const page = await openReport(t, ENTRIES, { colorScheme: 'dark' })
  const getColorScheme = () => page.evaluate(() => getComputedStyle(document.documentElement).colorScheme)
  t.equal(await getColorScheme(), 'dark')
  await waitForBars(page)
  await page.getByRole('button', { name: 'Light theme' }).click()
  t.equal(await getColorScheme(), 'light')
  await waitForBars(page)
})

t.test('fits a phone, even with long names', async (t) => {
  const long = 'long'.repeat(100)
  const entry = createFinding({
    durationMs: 9000,
    fingerprint: long,
    request: createRequest(long, { id: long }),
    origin: createFrame(long)
  })
  const page = await openReport(t, [...ENTRIES, entry], { viewport: { width: 375, height: 700 } })
  await waitForBars(page)
  const getRightEdge = (nodes) => Math.max(...nodes.map((node) => node.getBoundingClientRect().right))
  t.ok((await page.locator('td, li, canvas, svg, button').evaluateAll(getRightEdge)) <= 375)
  t.ok((await getBottomEdge(page, '.worst .advice')) <= 700)
})

t.test('text from a log stays text', async (t) => {
  const text = '</script><!--<script><img src=x onerror="document.title=1">&amp;$&'
  const frame = createFrame(text, text)
  const fields = {
    request: createRequest(text, { id: text, traceId: text }),
    operation: text,
    library: { package: text },
    origin: frame,
    stack: [frame],
    advice: text
  }
  const page = await openReport(t, [
    { ...createFinding({ ...fields, fingerprint: text, call: text }), hostname: text },
    createSummary([createRouteRow(text, 1, 1, { hotspots: [{ ms: 1, origin: frame }] })], { durationMs: 1000 }),
    createAlert({ culprits: [{ method: text, route: text, origin: frame, totalMs: 1 }] })
  ])
  await page.locator('.flame').locator('div', { hasText: text }).waitFor()
  t.equal(await page.locator('.title button').textContent(), `GET ${text} ${JSON.stringify(text)}`)
  t.equal(await page.locator('.worst .advice').textContent(), `Fix ${text}`)
  t.equal(await page.locator('.routes td > b').textContent(), `GET ${text}`)
  t.equal(await page.locator('img').count(), 0)
})

t.test('with no finding, it says why that may be', async (t) => {
  const page = await openReport(t, [{}])
  t.match(await page.locator('main').textContent(), /No findings.*not registered/)
})

t.test('with no stall, it still shows the rest', async (t) => {
  const page = await openReport(t, ENTRIES.slice(-2))
  await waitForFrames(page)
  t.same(await page.locator('.lane b').allTextContents(), ['lag alert', 'pool-leak'])
})

t.test('the worst problem and its fix are on the first screen', async (t) => {
  for (const viewport of [
    { width: 1280, height: 800 },
    { width: 360, height: 560 }
  ]) {
    await t.test(`${viewport.width} wide`, async (t) => {
      const page = await openReport(t, `${RELEASED_LOG}{"loopwatch":{`, { viewport, before: ENTRIES })
      t.match(await page.locator('.worst').innerText(), /Pool db[^]*GET \/reports 75%[^]*raise the limit/)
      t.ok((await getBottomEdge(page, '.worst .advice')) <= viewport.height)
    })
  }
})

/** Nine stalls a second apart, so that four are grey. The cheapest has the longest single stall. */
const MANY_PROBLEMS = [
  ...Array.from({ length: 8 }, (_, n) => {
    const time = START + n * 1000
    return createRepeats({
      fingerprint: `p${n}`,
      request: createRequest(`/p${n}`),
      time,
      lastTime: time + 800,
      totalMs: 900 - n * 50
    })
  }),
  createFinding({ fingerprint: 'long', request: createRequest('/long'), time: START + 8000, durationMs: 400 }),
  createFinding({ fingerprint: 'top', request: createRequest('/top'), time: START + 8000, durationMs: 390 }),
  createFinding({ kind: 'pool-leak', fingerprint: 'leak', durationMs: 9900, request: createRequest('/leak') }),
  createAlert({ since: START + 2000, culprits: [{ fingerprint: 'p2', totalMs: 1 }] })
]

for (const [gesture, options] of [
  ['click', {}],
  ['tap', PHONE]
]) {
  t.test(`a bar, a legend entry, a lane mark and the worst stall open their problem by ${gesture}`, async (t) => {
    const page = await openReport(t, MANY_PROBLEMS, options)
    await waitForBars(page)
    const chart = page.locator('.u-over')
    const { width, height } = await chart.boundingBox()
    const assertOpens = async (locator, subject, position) => {
      await locator[gesture]({ position })
      t.equal(await getOpenedSubject(page), subject)
    }
    await assertOpens(chart, 'GET /p1', { x: width * 0.15, y: height * 0.9 })
    await assertOpens(chart, 'GET /p6', { x: width * 0.65, y: height * 0.9 })
    await waitForFrames(page)
    await assertOpens(page.locator('.legend a', { hasText: '/p3' }), 'GET /p3')
    await assertOpens(page.getByRole('link', { name: /^pool-leak, / }), 'GET /leak')
    await assertOpens(page.getByRole('link', { name: /^lag alert, / }), 'GET /p2')
    await assertOpens(page.getByRole('link', { name: 'Worst stall, 400 ms' }), 'GET /long')
  })
}

t.test('grey bars name their problems, and Enter opens them', async (t) => {
  const page = await openReport(t, MANY_PROBLEMS)
  await waitForBars(page)
  await page.locator('.chart').focus()
  for (const key of ['End', 'ArrowLeft']) await page.keyboard.press(key)
  t.same((await getTooltipLines(page)).slice(1), ['9. GET /long', '100 ms', '10. GET /top', '100 ms'])
  await page.keyboard.press('Enter')
  t.equal(await getOpenedSubject(page), 'GET /long')
  await page.getByRole('link', { name: /^pool-leak, / }).press('Enter')
  t.equal(await getOpenedSubject(page), 'GET /leak')
})

t.test('rank and status badges have a contrast of 4.5 in both themes', async (t) => {
  const wait = createFinding({ kind: 'pause', fingerprint: 'pause' })
  const page = await openReport(t, [...MANY_PROBLEMS, wait], {
    before: [...MANY_PROBLEMS.slice(1), createRepeats({ count: 99 })]
  })
  for (const colorScheme of ['light', 'dark']) {
    await page.emulateMedia({ colorScheme })
    await waitForFrames(page)
    const ratios = await page.locator('.rank span, .status').evaluateAll((badges) => {
      const toLinear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4)
      const getLuminance = (color) =>
        [0.2126, 0.7152, 0.0722].reduce((sum, weight, n) => sum + weight * toLinear(color.match(/\d+/g)[n] / 255), 0.05)
      return badges.map((badge) => {
        const ratio =
          getLuminance(getComputedStyle(badge).color) / getLuminance(getComputedStyle(badge).backgroundColor)
        return Math.max(ratio, 1 / ratio)
      })
    })
    t.ok(ratios.length > 20 && Math.min(...ratios) >= 4.5, `${colorScheme}: ${Math.min(...ratios)}`)
  }
})

t.test('the timeline has every alert, though the table has the last hundred', async (t) => {
  const times = Array.from({ length: 130 }, (_, n) => START + n * 600_000)
  const page = await openReport(
    t,
    times.map((since) => createAlert({ since, state: 'resolved', time: since + 60_000 }))
  )
  const marks = await page.locator('.track a').evaluateAll((buttons) => buttons.map(({ ariaLabel }) => ariaLabel))
  t.equal(
    marks.reduce((sum, label) => sum + Number(/(\d+) alerts/.exec(label)?.[1] ?? 1), 0),
    130
  )
  await page.locator('.track a').first().press('End')
  t.match(await getTooltipLines(page), [/to 06:31:00 UTC/])
  await page.keyboard.press('Enter')
  t.equal(await page.evaluate(() => document.activeElement.className), 'card alerts')
  t.match(await page.locator('h2').last().textContent(), '30 earlier alerts')
})

t.test('a comparison lists each change, even when nothing is left', async (t) => {
  const later = { time: START + 600_000 }
  await t.test('some', async (t) => {
    const before = [
      createRepeats({ totalMs: 9000, maxMs: 900 }),
      createRepeats({ fingerprint: 'old', request: createRequest('/old') }),
      later
    ]
    const page = await openReport(t, [...ENTRIES, later], { before })
    t.same(await page.locator('.status').allTextContents(), ['new', 'new', 'better', 'fixed'])
    await page.locator('.changes a', { hasText: '/login' }).click()
    t.equal(await getOpenedSubject(page), 'GET /login')
  })
  await t.test('none', async (t) => {
    const page = await openReport(t, [{ loopwatchStarted: { version: 1, time: START } }, later], {
      before: [createRepeats()]
    })
    t.match(await page.locator('main').innerText(), /No findings[^]*was watching[^]*1 fixed[^]*GET \/export/)
  })
})

t.test('a busy loop is the headline, with charts and routes in either order', async (t) => {
  const page = await openReport(t, BUSY_SHOP)
  t.match(
    await page.locator('.worst').innerText(),
    /GET \/products\/:id\s+busy loop\s+renderProduct .*marked[^]*3.1 ms per request/
  )
  await page.getByRole('group', { name: /^Utilization/ }).press('Home')
  t.same((await getTooltipLines(page)).slice(1), [
    'Mean utilization',
    '20%',
    'Peak utilization',
    '20%',
    'p99 lag',
    '2 ms'
  ])
  await page.locator('.worst a').click()
  t.equal(new URL(page.url()).hash, '#routes')
  const getFirstRow = () => page.locator('.routes tbody tr').first().innerText()
  t.match(await getFirstRow(), /^GET \/products\/:id\s+68%\s+renderProduct[^]*178,476\s+3.1 ms/)
  await page.getByRole('button', { name: 'By time per request' }).click()
  t.match(await getFirstRow(), /^GET \/accounts[^]*380 ms/)
})

t.test('of many routes, the page has the costliest in both orders', async (t) => {
  const createRows = (minute) =>
    Array.from({ length: 10 }, (_, index) => createRouteRow(`/${minute}/${index}`, 100, 20 - minute))
  const entries = Array.from({ length: 12 }, (_, minute) => createSummary(createRows(minute), { minute }))
  const page = await openReport(t, [...entries, createSummary([createRouteRow('/rare', 1, 45)], { minute: 12 })])
  const rows = page.locator('.routes tbody tr')
  t.equal(await rows.count(), 10)
  await page.getByRole('button', { name: 'Show all 51' }).click()
  t.equal(await rows.count(), 51)
  t.match(await rows.last().innerText(), /^GET \/rare/)
  t.match(await page.locator('.more').textContent(), '--json lists 70 more.')
})

t.test('the headline may be a wait, and its row is the one that is open', async (t) => {
  const page = await openReport(t, [
    createFinding({ kind: 'sync-io', durationMs: 0.03, delayedRequests: 0 }),
    createFinding({ kind: 'threadpool-starvation', fingerprint: 'wait', request: undefined, durationMs: 9000 })
  ])
  t.equal(await page.locator('.worst a').textContent(), 'Thread pool')
  t.same(await page.getByRole('button', { expanded: true }).allTextContents(), ['Thread pool'])
})

t.test('the tooltip is beside the bar and on the screen, and arrow keys skip empty buckets', async (t) => {
  const page = await openReport(t, BUSY_SHOP, { viewport: { width: 1280, height: 600 } })
  await waitForBars(page)
  const chart = page.getByRole('group', { name: /^Stalled time/ })
  await chart.scrollIntoViewIfNeeded()
  const plot = await chart.locator('.u-over').boundingBox()
  await page.mouse.move(plot.x + plot.width * 0.11, plot.y + 20)
  t.same(await getTooltipLines(page), [
    '2027-01-14 09:03:20 to 09:03:30 UTC',
    '1. GET /accounts/:id/statement',
    '411 ms'
  ])
  const tooltip = await page.getByRole('tooltip').boundingBox()
  t.ok(tooltip.y >= 0 && Math.abs(tooltip.y + tooltip.height - plot.y) < 20)
  await chart.press('ArrowRight')
  t.match(await getTooltipLines(page), [/^2027-01-14 09:06:20 /])
})

t.test('the worst stall has a row even if it ranks past the limit', async (t) => {
  const frequent = Array.from({ length: 120 }, (_, index) => createRepeats({ fingerprint: `p${index}` }))
  const page = await openReport(t, [...frequent, createFinding({ request: createRequest('/long'), durationMs: 800 })])
  await page.getByRole('link', { name: 'Worst stall, 800 ms' }).click()
  t.equal(await getOpenedSubject(page), 'GET /long')
  t.match(await page.locator('.more').textContent(), /^And 20 more, 18 s in all/)
})

t.test('a problem has a URL, and Back returns to the previous view', async (t) => {
  const page = await openReport(t, MANY_PROBLEMS)
  const getExpanded = () => page.locator('[aria-expanded="true"]').allTextContents()
  const goBack = async (hash) => {
    await page.evaluate(() => history.back())
    await page.waitForFunction((expected) => location.hash === expected, hash)
    await waitForFrames(page)
  }
  const getHash = () => page.evaluate(() => location.hash)
  const initial = await getExpanded()
  await page.locator('.totals a').click()
  t.same([await getHash(), await getOpenedSubject(page)], ['#problem-9', 'GET /long'])
  await page.locator('.title button', { hasText: 'GET /top' }).click()
  t.equal(await getHash(), '#problem-10')
  await goBack('#problem-9')
  t.same(await getExpanded(), [...initial, 'GET /long'])
  await goBack('')
  await page.waitForFunction(() => scrollY === 0)
  t.same(await getExpanded(), initial)
  await page.evaluate(() => location.assign('#problem-7'))
  await page.waitForFunction(() => document.activeElement.textContent === 'GET /p6')
  const url = page.url()
  await page.goto('about:blank')
  await page.goto(url)
  await waitForFrames(page)
  t.equal(await getOpenedSubject(page), 'GET /p6')
})

t.test('on a phone, no tap moves the layout, and the first tap works', async (t) => {
  const page = await openReport(t, ENTRIES, { ...PHONE, permissions: ['clipboard-read', 'clipboard-write'] })
  await waitForBars(page)
  const getLayout = () =>
    page
      .locator('.copy, .track, .flame')
      .evaluateAll((nodes) => nodes.map((node) => node.getBoundingClientRect().top + scrollY))
  const layout = await getLayout()
  const resetButton = page.getByRole('button', { name: 'Reset zoom' })
  t.equal(await resetButton.isDisabled(), true)
  await page.locator('.flame [name^="escape "]').tap()
  await waitForBoxShare(page, 'escape', 1)
  t.same(await getLayout(), layout)
  await page.getByRole('button', { name: 'Copy req-42' }).tap()
  await page.getByRole('status').getByText('Copied').waitFor()
  t.equal(await page.evaluate(() => navigator.clipboard.readText()), 'req-42')
  await resetButton.tap()
  await waitForBoxShare(page, 'escape', 0.25)
  t.equal(await resetButton.isDisabled(), true)
  await page.locator('.track a').first().focus()
  t.same(await getLayout(), layout)
  await page.getByRole('link', { name: /^pool-leak, / }).tap()
  t.equal(await getOpenedSubject(page), 'GET /orders')
})

t.test('long routes stay inside their cards, and end in an ellipsis where they are truncated', async (t) => {
  const route = `/${'organizations/:organizationId/'.repeat(12)}`
  const createEntries = (msPerRequest) => [
    createRepeats({ request: createRequest(route) }),
    createSummary([createRouteRow(route, 300, msPerRequest)])
  ]
  for (const width of [375, 900, 1280]) {
    await t.test(`${width} wide`, async (t) => {
      const page = await openReport(t, createEntries(3), { viewport: { width, height: 700 }, before: createEntries(2) })
      await waitForBars(page)
      const getOverflows = (cells) =>
        cells.map((cell) => cell.getBoundingClientRect().right - cell.closest('.card').getBoundingClientRect().right)
      t.ok(Math.max(...(await page.locator('.card td').evaluateAll(getOverflows))) <= 0)
      t.same(await page.locator('.status').allTextContents(), ['same', 'worse'])
      t.equal(await page.locator('.worst a').evaluate((link) => getComputedStyle(link).webkitLineClamp), '3')
    })
  }
})

t.test('each uncertain status looks different from "same" and from its certain form', async (t) => {
  const createStalls = (name, count) =>
    createRepeats({ fingerprint: name, request: createRequest(`/${name}`), count, totalMs: count * 90 })
  const later = { time: START + 600_000 }
  const before = [
    createStalls('same', 9),
    createStalls('noisy', 2),
    createStalls('fixed', 9),
    createStalls('rare', 1),
    later
  ]
  const page = await openReport(t, [createStalls('same', 9), createStalls('noisy', 4), later], { before })
  t.same(await page.locator('.status').allTextContents(), ['fixed', 'perhaps fixed', 'same', 'inconclusive'])
  const getStyles = (badges) =>
    badges.map((badge) => `${getComputedStyle(badge).color} ${getComputedStyle(badge).backgroundColor}`)
  t.equal(new Set(await page.locator('.status').evaluateAll(getStyles)).size, 4)
})

t.test('Firefox draws the page, and navigates it', async (t) => {
  const url = await writeReport(t, BUSY_SHOP)
  using profile = mkdtempDisposableSync(join(tmpdir(), 'loopwatch-firefox-'))
  await using firefox = await launchFirefox(profile.path)
  const waitInPage = (callback) =>
    waitUntil(
      () => firefox.evaluate(callback),
      () => String(callback)
    )
  await firefox.sendCommand('browsingContext.navigate', { url, wait: 'complete' })
  await waitInPage(hasBars)
  t.equal(await firefox.evaluate(() => document.querySelectorAll('.chart canvas').length), 3)
  await firefox.evaluate(() => document.querySelector('.totals a').click())
  await waitInPage(() => document.querySelector('.flame [name^="text "] rect').getBoundingClientRect().width > 100)
  t.same(await firefox.evaluate(() => [location.hash, scrollY > 0]), ['#problem-1', true])
  await firefox.evaluate(() => history.back())
  await waitInPage(() => location.hash === '' && scrollY === 0)
  t.equal(await firefox.evaluate(() => document.querySelectorAll('.flame').length), 0)
})

t.test('real problems reach the page with their true totals', async (t) => {
  const app = await startApp(t, 'logs/shop.js')
  for (let round = 0; round < 5; round++) {
    for (const url of ['/accounts/7/statement?lines=6000', '/innocent/1', '/search?reads=20000', '/innocent/1'])
      await app.get(url)
  }
  const holders = ['/reports', '/reports', '/reports', '/exports'].map((url) => app.get(`${url}?ms=5500`))
  await waitUntil(async () => (await app.snapshot()).pools[0].used === 4)
  await Promise.all([app.get('/orders?ms=1'), ...holders])
  await app.close()

  const page = await openReport(t, app.stdout + app.stderr)
  const toMs = (text) => Number.parseFloat(text.replace('≈', '')) * (text.endsWith('ms') ? 1 : 1000)
  const getCells = (subject) =>
    page.locator('.problem > tr:first-child', { hasText: subject }).locator('.number').allTextContents()
  const assertNear = (text, ms) => t.ok(Math.abs(toMs(text) - ms) <= 50 + ms * 0.02, `${text} for ${ms} ms`)
  const sum = (numbers) => numbers.reduce((a, b) => a + b, 0)
  const getDurations = (findings) => findings.map(({ durationMs }) => durationMs)

  const searches = getDurations(app.of('block').filter(({ request }) => request?.route === '/search'))
  const [total, count, ...rest] = await getCells('GET /search')
  t.same([Number(count), rest.length], [searches.length, 2], 'the calls and their blocks are one row')
  assertNear(total, sum(searches))

  const [waited, times] = await getCells('Pool db')
  t.equal(times, '1')
  assertNear(waited, Math.max(...getDurations(app.of('pool-starvation'))))
  t.match(
    await page.locator('.problem', { hasText: 'Pool db' }).innerText(),
    /Holders: GET \/reports [678]\d%, GET \/exports [123]\d%/
  )

  const stallRows = await page.locator('.problems').first().locator('td.total').allTextContents()
  const tile = toMs(await page.locator('.totals dd').first().textContent())
  t.ok(Math.abs(tile - sum(stallRows.map(toMs))) <= 50 * (stallRows.length + 1), 'the tile is the sum of the rows')

  await page.locator('.timeline .legend a', { hasText: 'statement' }).click()
  const boxes = await page
    .locator('.problem', { hasText: 'statement' })
    .locator('.flame g')
    .evaluateAll((nodes) => nodes.map(({ __data__: { data } }) => data))
  const draw = boxes.find((box) => box.function === 'drawStatement')
  t.ok(sum(draw.children.map(({ ms }) => ms)) > 0.9 * draw.ms, "pdfkit's time is not drawn as the app's")
})

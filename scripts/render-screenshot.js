// Regenerates docs/report.png from a synthetic log. Run `npm run build` first.
const { execFileSync } = require('node:child_process')
const { mkdtempDisposableSync } = require('node:fs')
const { tmpdir } = require('node:os')
const { join } = require('node:path')
const { pathToFileURL } = require('node:url')
const { launchChromium } = require('../fixtures/logs/browsers')
const entries = require('../fixtures/logs/busy-shop')
const { formatLog } = require('../fixtures/logs/records')

async function main() {
  using directory = mkdtempDisposableSync(join(tmpdir(), 'loopwatch-screenshot-'))
  const pagePath = join(directory.path, 'report.html')
  execFileSync(process.execPath, [require.resolve('../dist/cli/main'), 'report', '--html', pagePath], {
    input: formatLog(entries)
  })

  await using browser = await launchChromium()
  const page = await browser.newPage({ viewport: { width: 1200, height: 800 }, deviceScaleFactor: 1.5 })
  await page.goto(pathToFileURL(pagePath).href)
  await page.locator('.title button').first().click()
  await page.locator('.flame div', { hasText: 'drawStatement' }).waitFor()
  await page.mouse.move(0, 0)
  await page.screenshot({ path: join(__dirname, '../docs/report.png'), fullPage: true })
}

main()

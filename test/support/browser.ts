import { chromium } from 'playwright-core'
import { expect, onTestFinished } from 'vitest'
import { findChromium } from '../../deploy/local/chromium.ts'
import { TOKEN } from './cluster/cluster.ts'

const NO_BACKGROUND_TRAFFIC_FLAGS = [
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--disable-quic',
  '--no-first-run',
]

export const launchBrowser = async () =>
  chromium.launch({ executablePath: await findChromium(), args: NO_BACKGROUND_TRAFFIC_FLAGS })

/** Opens a browser for one test. The test fails on a page error, a CSP violation or a cross-origin request. */
export async function openConsole(url, options = {}) {
  const browser = await launchBrowser()
  const violations = []
  onTestFinished(async () => {
    await browser.close()
    expect(violations).toEqual([])
  })
  const page = await browser.newPage({ viewport: { width: 1360, height: 900 }, ...options })
  page.setDefaultTimeout(60_000)
  page.on('pageerror', (error) => violations.push(error.message))
  page.on(
    'console',
    (message) => /Content Security Policy|Trusted/.test(message.text()) && violations.push(message.text()),
  )
  page.on('request', (request) => request.url().startsWith(`${url}/`) || violations.push(request.url()))
  page.on('dialog', (dialog) => dialog.accept())
  await page.goto(url)

  return {
    page,
    getPanel: (name) => page.getByRole('region', { name, exact: true }),
    navigateTo: (name) => page.getByRole('navigation').getByText(name).click(),
    async signIn(token = TOKEN) {
      await page.getByLabel('Token').fill(token)
      await page.getByRole('button', { name: 'Sign in' }).click()
    },
  }
}

export const clickButton = (container, name) => container.getByRole('button', { name }).click()
export const waitForText = (container, text) => container.getByText(text).first().waitFor()

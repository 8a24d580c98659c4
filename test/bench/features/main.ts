// Measures the remaining features, at a base size and at ten times that size.
// Usage: npm run bench:features -- --help
import { writeFile } from 'node:fs/promises'
import { arch, cpus } from 'node:os'
import { Command, Option } from 'commander'
import { measureAudits } from './audit.ts'
import { measureCommands } from './commands.ts'
import { measureDebezium } from './debezium.ts'
import { openFeatureHarness } from './harness.ts'
import { measureHistory } from './history.ts'
import { measureOnboarding } from './onboarding.ts'
import { measureRoutes } from './routes.ts'
import { measureWakeUps } from './wake-ups.ts'

/** Each yields [feature name, duration in ms]. `routes` must be last, because it leaves a backlog behind. */
const GROUPS = {
  onboarding: measureOnboarding,
  commands: measureCommands,
  audit: measureAudits,
  wakeUps: measureWakeUps,
  history: measureHistory,
  debezium: measureDebezium,
  routes: measureRoutes,
}

const options = new Command('npm run bench:features --')
  .option('--products <count>', 'the base number of products; other sizes scale with it', Number, 5000)
  .addOption(new Option('--only <groups...>', 'run only these groups').choices(Object.keys(GROUPS)))
  .option('--json <file>', 'write all results to this file')
  .parse()
  .opts()

async function measureAtScale(scale) {
  const productCount = options.products * scale
  console.log(`Generating ${productCount} products...`)
  const harness = await openFeatureHarness(productCount, scale)
  const durations = new Map()
  try {
    for (const [name, measureGroup] of Object.entries(GROUPS)) {
      if (options.only && !options.only.includes(name)) continue
      console.log(`Measuring ${name}...`)
      for await (const [feature, durationMs] of measureGroup(harness)) durations.set(feature, durationMs)
    }
  } finally {
    await harness.close()
  }
  return durations
}

const round = (value) => Number(value.toPrecision(3))
const baseDurations = await measureAtScale(1)
const tenfoldDurations = await measureAtScale(10)
const features = Object.fromEntries(
  [...baseDurations].map(([name, durationMs]) => [
    name,
    {
      usualMs: round(durationMs),
      tenfoldMs: round(tenfoldDurations.get(name)),
      growth: round(tenfoldDurations.get(name) / durationMs),
    },
  ]),
)
console.table(features)

const machine = { arch: arch(), cpu: cpus()[0].model, cores: cpus().length, node: process.version }
if (options.json)
  await writeFile(
    options.json,
    `${JSON.stringify({ machine, products: options.products, features }, null, 2)}\n`,
  )

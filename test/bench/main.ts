// Compares Thor with a per-message consumer ("baseline") and with the bare database operations ("floor").
// Usage: npm run bench -- --help
import { writeFile } from 'node:fs/promises'
import { arch, cpus, totalmem } from 'node:os'
import { Command, Option } from 'commander'
import { getMongoCommand } from '../../deploy/local/mongo-program.ts'
import { renderChart } from './chart.ts'
import { openHarness, TUNED_STORE_CONFIG } from './harness.ts'
import {
  measureDuringBackfill,
  measureDuringFanOut,
  measureHighwayUnderBacklog,
  measureLightLoad,
  measureSustainedLoad,
} from './latency.ts'
import { measureReads } from './reads.ts'
import { compareWithTargets, computeRatios } from './targets.ts'
import {
  measureDefaultStore,
  measureFirstLoad,
  measurePriceChanges,
  measureSmallStoreCache,
  measureStorewideCoupon,
} from './throughput.ts'

const FULL_SIZES = {
  products: 1e6,
  warmUp: 5000,
  floor: 100_000,
  baseline: 8000,
  uniform: 100_000,
  skewed: 400_000,
  slowStore: { baseline: 4000, uniform: 40_000 },
  seconds: 20,
  backlogs: [1e6, 1e7],
}
const QUICK_SIZES = {
  products: 50_000,
  warmUp: 3000,
  floor: 10_000,
  baseline: 1000,
  uniform: 20_000,
  skewed: 100_000,
  slowStore: { baseline: 300, uniform: 3000 },
  seconds: 3,
  backlogs: [1e6],
}

/** The keys are the values of `--only`, and the keys of the JSON output. */
const SCENARIOS = {
  uniform: (harness, sizes) => measurePriceChanges(harness, sizes, 'uniform'),
  skewed: (harness, sizes) => measurePriceChanges(harness, sizes, 'skewed'),
  lightLoad: measureLightLoad,
  billionADay: measureSustainedLoad,
  reads: measureReads,
  duringFanOut: measureDuringFanOut,
  duringBackfill: measureDuringBackfill,
  coupon: measureStorewideCoupon,
  defaultStore: measureDefaultStore,
  beyondCache: measureSmallStoreCache,
  backlog: measureHighwayUnderBacklog,
}

const options = new Command('npm run bench --')
  .option('--quick', 'use small sizes; takes about five minutes')
  .option('--products <count>', 'the number of products', Number)
  .addOption(
    new Option('--only <scenarios...>', 'run only these, after the initial load').choices(
      Object.keys(SCENARIOS),
    ),
  )
  .option('--history', 'enable price history for every implementation')
  .option('--json <file>', 'write all results to this file')
  .option('--chart <file>', 'write a throughput chart to this SVG file')
  .parse()
  .opts()

// Under emulation, the command starts with the emulator.
const emulatedMongo = (await getMongoCommand('mongod')).length > 1
if (emulatedMongo)
  console.log('MongoDB is emulated, so the quick sizes are used and the targets do not apply.')
const sizes = {
  ...(options.quick || emulatedMongo ? QUICK_SIZES : FULL_SIZES),
  ...(options.products && { products: options.products }),
}
const roundNumbers = (_, value) =>
  typeof value === 'number' && !Number.isInteger(value) ? Number(value.toPrecision(3)) : value
const printResult = (name, result) => console.log(`${name}: ${JSON.stringify(result, roundNumbers)}`)

const results = {}
console.log(`Generating ${sizes.products} products...`)
const harness = await openHarness(sizes.products, options.history)
try {
  const selectedScenarios = Object.entries(SCENARIOS).filter(([name]) => options.only?.includes(name) ?? true)
  for (const [name, runScenario] of [['firstLoad', measureFirstLoad], ...selectedScenarios]) {
    try {
      results[name] = await runScenario(harness, sizes)
      printResult(name, results[name])
    } catch (error) {
      console.error(`Scenario "${name}" failed and has no result:`, error)
      process.exitCode = 1
      await harness.resetAfterFailure()
    }
  }
} finally {
  await harness.close()
}

console.table(JSON.parse(JSON.stringify(compareWithTargets(results), roundNumbers)))

const ratios = computeRatios(results)
const machine = {
  arch: arch(),
  cpu: cpus()[0].model,
  cores: cpus().length,
  gigabytes: totalmem() / 2 ** 30,
  node: process.version,
  emulatedMongo,
  store: TUNED_STORE_CONFIG,
}
if (options.json)
  await writeFile(
    options.json,
    `${JSON.stringify({ ratios, machine, sizes, ...results }, roundNumbers, 2)}\n`,
  )
if (options.chart) await writeFile(options.chart, renderChart(results))

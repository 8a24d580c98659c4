import { Command, Option } from 'commander'
import { parseInteger } from '../support/parse-integer.ts'
import { MutantInjector } from './mutant-injector.ts'
import { MUTANTS } from './mutants.ts'
import { simulate } from './simulate.ts'

const MAX_PRINTED_FAILURES = 20

const options = new Command('npm run simulate --')
  .description('Runs Thor under seeded faults, in virtual time.')
  .option('--seed <number>', 'the first seed', parseInteger, 1)
  .option('--runs <number>', 'the number of seeds to run', parseInteger, 1000)
  .option('--trace', 'print every call, fault and log line')
  .addOption(new Option('--shortcut, --mutant <name>', 'inject this known bug').choices(Object.keys(MUTANTS)))
  .parse()
  .opts()
const { seed: firstSeed, runs: runCount, trace, mutant } = options

const injector = mutant && new MutantInjector(MUTANTS[mutant])
const eventTotals = new Map<string, number>()
const startMs = performance.now()
let failureCount = 0
let virtualMs = 0
for (let seed = firstSeed; seed < firstSeed + runCount; seed++) {
  const run = await simulate(seed, { trace: trace && console.log, injector })
  virtualMs += run.virtualMs
  for (const [event, count] of Object.entries(run.eventCounts))
    eventTotals.set(event, (eventTotals.get(event) ?? 0) + count)
  if (!run.violation || ++failureCount > MAX_PRINTED_FAILURES) continue
  console.log(`Seed ${seed}: ${run.violation.rule}: ${run.violation.message}`)
  const replayFlags = `--seed ${seed} --runs 1 --trace${mutant ? ` --mutant ${mutant}` : ''}`
  if (failureCount === 1) console.log(`  Replay it with: npm run simulate -- ${replayFlags}`)
}

const formatSeconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`
const { user, system } = process.cpuUsage()
for (const [event, count] of [...eventTotals].sort()) console.log(`${String(count).padStart(10)}  ${event}`)
console.log(
  `${runCount} runs, ${failureCount} failed. ${formatSeconds(virtualMs)} of virtual time took ` +
    `${formatSeconds(performance.now() - startMs)}, and ${formatSeconds((user + system) / 1000)} of CPU.`,
)
injector?.assertExecuted()
process.exitCode = failureCount > 0 ? 1 : 0

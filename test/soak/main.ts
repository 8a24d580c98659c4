import { Command } from 'commander'
import { parseInteger } from '../support/parse-integer.ts'
import { formatReport } from './report.ts'
import { runSoak } from './soak.ts'

const options = new Command('npm run soak --')
  .description('Runs the example shop on dedicated servers, and injects faults one at a time.')
  .option('--minutes <number>', 'how long to keep injecting faults', parseInteger, 20)
  .option('--seed <number>', 'the seed for the faults and the traffic', parseInteger, 1)
  .option('--products <number>', 'the number of products', parseInteger, 5000)
  .option('--changes-per-second <number>', 'the rate of source changes', parseInteger, 200)
  .option('--faults <pattern>', 'inject only the faults whose names match this regular expression')
  .option('--rounds <number>', 'stop after this many rounds', parseInteger)
  .parse()
  .opts()

const result = await runSoak({ ...options, log: console.error })
console.log(formatReport(result))
process.exitCode = result.failures.length > 0 ? 1 : 0

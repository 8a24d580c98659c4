#!/usr/bin/env node
import { CommanderError } from 'commander'
import { getErrorMessage, ThorError } from '../../actors/core/error.ts'
import { EXIT_CODES, getExitCode } from './common/exit.ts'
import { program } from './program.ts'

try {
  await program.parseAsync()
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? EXIT_CODES.ok : EXIT_CODES.invalidInput
  } else {
    console.error(`thor: ${getErrorMessage(error)}`)
    process.exitCode = error instanceof ThorError ? getExitCode(error) : EXIT_CODES.unavailable
  }
}
// A driver that is reconnecting can keep the event loop alive, so exit explicitly after flushing the output.
process.stdout.write('', () => process.stderr.write('', () => process.exit()))

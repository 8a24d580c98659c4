import { copyFile, mkdtempDisposable } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { runCommand, tryCommand } from '../../deploy/local/command.ts'
import { installAptPackage } from '../../deploy/local/package-managers.ts'
import { findOrInstallProgram } from '../../deploy/local/program.ts'
import type { Variant } from './variants.ts'

export async function installSpin() {
  const gcc = await findOrInstallProgram({
    name: 'gcc',
    installInstructions: 'Install a C compiler and put gcc on the path.',
    installFromDebian: () => installAptPackage('build-essential'),
  })
  const spin = await findOrInstallProgram({
    name: 'spin',
    installInstructions: 'Install the Spin model checker, 6.5 or later, and put spin on the path.',
    isUsable: (path) => tryCommand([path, '-V']),
    installFromDebian: () => installAptPackage('spin'),
  })
  return { gcc, spin }
}

/**
 * `result` is the violated property, "safe" after an exhaustive search, or otherwise "inconclusive".
 * `details` is the counterexample trace, or the verifier's output if there is none.
 */
export async function verifyVariant({ gcc, spin }, { model, macros, expectedResult }: Variant) {
  await using directory = await mkdtempDisposable(join(tmpdir(), 'thor-model-'))
  const cwd = directory.path
  const fileName = `${model}.pml`
  const macroFlags = macros.split(' ').flatMap((macro) => (macro ? [`-D${macro}`] : []))
  // Finding a counterexample takes less time than optimizing the verifier would.
  const optimizationFlag = expectedResult === 'safe' ? '-O1' : '-O0'
  await copyFile(new URL(fileName, import.meta.url), join(cwd, fileName))
  await runCommand([spin, ...macroFlags, '-a', fileName], { cwd })
  await runCommand([gcc, optimizationFlag, '-w', '-DSAFETY', '-DMEMLIM=2048', '-o', 'pan', 'pan.c'], { cwd })
  const output = await runCommand([join(cwd, 'pan'), '-n', '-m100000', '-w23'], { cwd })
  const stateCount = Number(output.match(/(\S+) states, stored/)?.[1])
  const violatedProperty = output.match(/^pan:.*assertion violated (\w+)/m)?.[1]
  if (violatedProperty) {
    const trace = await runCommand([spin, ...macroFlags, '-t', '-T', '-B', fileName], { cwd })
    return { result: violatedProperty, stateCount, details: trace }
  }
  const isExhaustive = output.includes('errors: 0') && !/not completed|too small|MEMLIM/.test(output)
  return { result: isExhaustive ? 'safe' : 'inconclusive', stateCount, details: output }
}

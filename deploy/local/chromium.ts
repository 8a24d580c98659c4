import { installAptPackage } from './package-managers.ts'
import { findOrInstallProgram } from './program.ts'

/** Returns the path of the browser for the console tests, and installs it if necessary. */
export const findChromium = () =>
  findOrInstallProgram({
    name: 'chromium',
    installInstructions: 'Install Chromium and put chromium on PATH.',
    installFromDebian: () => installAptPackage('chromium'),
  })

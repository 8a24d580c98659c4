import { writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { captureSample } from '../formats/capture.ts'
import { readSample, SAMPLE_FILES, SAMPLES_DIRECTORY } from '../formats/sample.ts'
import { createSampleCluster } from '../formats/view.ts'

/** Lists each leaf of `value` as `path: type`. A `format` field is listed with its value instead. */
function listPaths(value, path = '') {
  if (typeof value !== 'object' || value === null)
    return [`${path}: ${/\.format\b/.test(path) ? value : value === null ? null : typeof value}`]
  return Object.entries(value).flatMap(([name, member]) =>
    listPaths(member, Array.isArray(value) ? `${path}[]` : `${path}.${name}`),
  )
}

const getShape = (sample) => [...new Set(listPaths(JSON.parse(JSON.stringify(sample))))].sort()

test('the stored data has the shape of the newest sample', async () => {
  const cluster = await createSampleCluster(100, 'first')
  onTestFinished(cluster.close)
  const currentSample = await captureSample(cluster)
  const newestFile = process.env.THOR_NEW_SAMPLE ? `${SAMPLE_FILES.length + 1}.json` : SAMPLE_FILES.at(-1)
  if (!SAMPLE_FILES.includes(newestFile))
    await writeFile(join(SAMPLES_DIRECTORY, newestFile), JSON.stringify(currentSample))
  const failureMessage =
    'A stored format has changed. Keep the old samples, and add one with THOR_NEW_SAMPLE=1'
  expect(getShape(currentSample), failureMessage).toEqual(
    getShape(await readSample(newestFile, currentSample)),
  )
})

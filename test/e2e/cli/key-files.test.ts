import { mkdtemp, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { createItemCluster } from '../../support/fixtures/item-cluster.ts'

let directory
let cluster
let node

beforeAll(async () => {
  directory = await mkdtemp(join(tmpdir(), 'thor-keys-'))
  cluster = await createItemCluster()
  await cluster.sql("insert into item (id, seller_id, name) values (1001, 1, 'Kettle')")
  node = await cluster.start()
  await node.waitUntilReady()
})

afterAll(async () => {
  await cluster?.close()
  await rm(directory, { recursive: true })
})

async function runHighway(content, args = []) {
  const file = join(directory, 'keys.csv')
  await writeFile(file, content)
  return cluster.runCli(['highway', 'item', '--file', file, '--url', node.url, ...args])
}

test.each([
  ['a thousands separator in a tab file', 'id\tname\n1,001\tKettle\n', ['--column', 'id']],
  ['semicolons and a decimal comma', 'name;id;price\nKettle;1001;12,50\n', ['--column', 'id']],
  ['a sep= line', 'sep=,\r\nid\r\n1001\r\n', []],
  ['title rows above one column', 'Products to rebuild\nExported 2026-03-01\n\nid\n1001\n', []],
  ['a decimal point', 'id\n1001.0\n', []],
])('a key file with %s rebuilds exactly its key', async (_, content, args) => {
  const { code, stdout, stderr } = await runHighway(content, args)
  expect(code, stderr).toBe(0)
  expect(stdout).toMatch(/^1001: rebuilt.*\n$/)
})

test('a skipped title is reported, and a mistyped first key is not skipped', async () => {
  const { code, stdout, stderr } = await runHighway('Products\nP7\n1001\n')
  expect([code, stdout]).toEqual([2, ''])
  expect(stderr).toMatch(/line 1: Skipped "Products".*line 2: The key "P7" must be an integer/s)
})

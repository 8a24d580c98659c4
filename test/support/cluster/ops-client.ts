import { expect } from 'vitest'
import { waitUntil } from '../wait-until.ts'

export const requestHighwayRebuild = (node, keys, options = {}) =>
  node.post('/ops/highway', { view: 'item', keys: keys.map(String), wait: true, ...options })

export const getActorReport = async (node, id) => (await node.get(`/ops/actors/item/${id}`)).body

/** Waits until all partitions are distributed over exactly `hostCount` hosts, and returns the hosts. */
export const waitForPartitionAssignment = (node, hostCount) =>
  waitUntil(async () => {
    const { hosts, unowned, warnings } = (await node.get('/ops/hosts')).body
    expect([hosts.filter(({ partitions }) => partitions.length > 0).length, hosts.length]).toEqual([
      hostCount,
      hostCount,
    ])
    expect([...unowned, ...warnings]).toEqual([])
    return hosts
  })

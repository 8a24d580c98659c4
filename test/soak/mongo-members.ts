import { MongoClient } from 'mongodb'

export async function findPrimary(members) {
  for (const member of members)
    if ((await runAdminCommand(member, { hello: 1 })).isWritablePrimary) return member
  throw new Error(`None of the ${members.length} MongoDB members is primary.`)
}

export async function runAdminCommand({ url }, command) {
  await using client = new MongoClient(url, { directConnection: true })
  return await client.db('admin').command(command)
}

import type { Admin } from 'kafkajs'

/** Connects on first use. After a failure the client is replaced, which also discards stale metadata. */
export class ReconnectingClient<Client extends Pick<Admin, 'connect' | 'disconnect'>> {
  readonly #createClient: () => Client
  #current: { client: Client; connected: Promise<void> } | undefined

  constructor(createClient: () => Client) {
    this.#createClient = createClient
  }

  async use<T>(operation: (client: Client) => Promise<T>): Promise<T> {
    if (!this.#current) {
      const client = this.#createClient()
      this.#current = { client, connected: client.connect() }
    }
    const current = this.#current
    try {
      await current.connected
      return await operation(current.client)
    } catch (error) {
      if (this.#current === current) void this.close()
      throw error
    }
  }

  async close(): Promise<void> {
    const disconnected = this.#current?.client.disconnect()
    this.#current = undefined
    await disconnected?.catch(() => {})
  }
}

import type { Claim, ClaimStorage } from '../../runtime/ports/identity.ts'

/** The claim that one server holds. */
export class MemoryClaimStorage implements ClaimStorage {
  claim: Claim | undefined

  async read() {
    return this.claim
  }

  async write(claim: Claim) {
    this.claim = claim
  }
}

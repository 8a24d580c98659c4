import { expect, test } from 'vitest'
import { ROLES } from '../../../../runtime/base/roles.ts'
import { createMemoryPorts } from '../../../../runtime/process/profiles/embedded.ts'
import { Thor } from '../../../../runtime/process/thor.ts'
import { createManualClock } from '../../../support/memory-services.ts'

test.each(ROLES)('the %s role rejects an invalid THOR_AUDIT_CRON', (role) => {
  const ports = createMemoryPorts(createManualClock())
  expect(() => new Thor(ports, [], { roles: [role], auditCron: 'nightly' })).toThrow(
    /THOR_AUDIT_CRON must be a cron/,
  )
})

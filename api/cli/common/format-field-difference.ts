import type { AuditFindingRecord } from '../../../runtime/ports/records.ts'

export const formatFieldDifference = ({ path, stored, fresh }: AuditFindingRecord['fields'][number]) =>
  `${path}: stored ${stored ?? 'nothing'}, fresh ${fresh ?? 'nothing'}`

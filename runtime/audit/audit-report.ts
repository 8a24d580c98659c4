import { type AuditReportRecord, FINDING_KINDS } from '../ports/records.ts'

const MAX_REPORTED_FINDINGS = 100

export const EMPTY_REPORT: AuditReportRecord = {
  checked: 0,
  missing: 0,
  extra: 0,
  differing: 0,
  failing: 0,
  unsettled: 0,
  findings: [],
}

export type AuditPageResult = Pick<AuditReportRecord, 'checked' | 'unsettled' | 'findings'>

export function addToReport(
  report: AuditReportRecord,
  { checked, unsettled, findings }: AuditPageResult,
): AuditReportRecord {
  const total = {
    ...report,
    checked: report.checked + checked,
    unsettled: report.unsettled + unsettled,
    findings: [...report.findings, ...findings].slice(0, MAX_REPORTED_FINDINGS),
  }
  for (const { kind } of findings) total[kind]++
  return total
}

export const countDriftedDocuments = (report: AuditReportRecord): number =>
  FINDING_KINDS.reduce((sum, kind) => sum + report[kind], 0)

import { useEffect, useState } from 'preact/hooks'
import type { Severity } from './panel.tsx'

const TOAST_EVENT = 'thor-toast'
const TOAST_DURATION_MS = 8000

interface Toast {
  readonly text: string
  readonly severity: Severity
}

export const showToast = (detail: Toast) => void dispatchEvent(new CustomEvent(TOAST_EVENT, { detail }))

/** Shows the most recent toast. */
export function Toasts() {
  const [currentToast, setCurrentToast] = useState<Toast>()
  useEffect(() => {
    const handleToast = (event: Event) => setCurrentToast((event as CustomEvent<Toast>).detail)
    const timer = setTimeout(() => setCurrentToast(undefined), TOAST_DURATION_MS)
    addEventListener(TOAST_EVENT, handleToast)
    return () => {
      clearTimeout(timer)
      removeEventListener(TOAST_EVENT, handleToast)
    }
  }, [currentToast])
  return (
    <output class="toasts">
      {currentToast && <span class={`notice ${currentToast.severity}`}>{currentToast.text}</span>}
    </output>
  )
}

import type { ConsoleMetadata } from '../../metadata.ts'
import type { Severity } from '../components/panel.tsx'
import { formatCamelCase } from '../format.ts'

const STATE_NODE = { width: 156, height: 40, spacing: 236 }
const CENTER_Y = 92
const DIAGRAM_HEIGHT = 226
const ARC_STEP = 26

interface LifecycleDiagramProps {
  states: ConsoleMetadata['lifecycle']
  current: string
  severity: Severity
}

const getCenterX = (index: number) => STATE_NODE.spacing * (index + 0.5)

/** Draws the machine's states in a row, with an arrow between each pair that has a transition. */
export function LifecycleDiagram({ states, current, severity }: LifecycleDiagramProps) {
  const arrows = states.flatMap(({ state, transitions }, from) =>
    states.flatMap((target, to) => {
      const events = transitions
        .filter((transition) => transition.to === target.state)
        .map(({ event }) => event)
      return events.length > 0
        ? [{ state, id: `${from}-${to}`, label: events.join(', '), ...getArrowGeometry(from, to) }]
        : []
    }),
  )
  return (
    <svg
      class={`lifecycle ${severity}`}
      viewBox={`0 0 ${STATE_NODE.spacing * states.length} ${DIAGRAM_HEIGHT}`}
    >
      <title>The lifecycle of an actor</title>
      <marker
        id="arrowhead"
        viewBox="0 0 8 8"
        refX="7"
        refY="4"
        markerWidth="6"
        markerHeight="6"
        orient="auto"
      >
        <path d="M0 0 8 4 0 8z" />
      </marker>
      {arrows.map(({ state, id, label, d, x, y }) => (
        <g key={id} class={state === current ? 'arrow outgoing' : 'arrow'}>
          <path d={d} marker-end="url(#arrowhead)" />
          <text x={x} y={y}>
            {label}
          </text>
        </g>
      ))}
      {states.map(({ state }, index) => (
        <g key={state} class="state" aria-current={state === current ? 'true' : undefined}>
          <rect
            x={getCenterX(index) - STATE_NODE.width / 2}
            y={CENTER_Y - STATE_NODE.height / 2}
            width={STATE_NODE.width}
            height={STATE_NODE.height}
            rx="20"
          />
          <text x={getCenterX(index)} y={CENTER_Y}>
            {formatCamelCase(state)}
          </text>
        </g>
      ))}
    </svg>
  )
}

/** An arrow to the next state is straight. Other forward arrows and those to the first state arc above; the rest below. */
function getArrowGeometry(from: number, to: number) {
  const [startX, endX] = [getCenterX(from), getCenterX(to)]
  if (to === from + 1) {
    const d = `M${startX + STATE_NODE.width / 2} ${CENTER_Y}H${endX - STATE_NODE.width / 2 - 2}`
    return { d, x: (startX + endX) / 2, y: CENTER_Y - 16 }
  }
  const span = Math.abs(to - from)
  const side = to > from || to === 0 ? -1 : 1
  const direction = Math.sign(to - from)
  // Longer arcs end further out, so that arcs into the same state nest without crossing.
  const [x1, x2] = [startX + direction * 24, endX - direction * (64 - span * 24)]
  const edgeY = CENTER_Y + side * (STATE_NODE.height / 2 + 2)
  const peakOffsetY = side * (span * ARC_STEP + 6)
  const controlY = edgeY + (peakOffsetY * 4) / 3
  return {
    d: `M${x1} ${edgeY}C${x1} ${controlY} ${x2} ${controlY} ${x2} ${edgeY}`,
    x: (x1 + x2) / 2,
    y: edgeY + peakOffsetY,
  }
}

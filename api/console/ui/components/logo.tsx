export function Logo() {
  return (
    <span class="logo">
      <img src="console/icon.svg" alt="" width="26" height="26" />
      Thor
    </span>
  )
}

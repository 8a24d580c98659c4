/** Creates a submit handler that prevents navigation and passes `handleSubmit` a getter for the form's fields. */
export const createSubmitHandler =
  (handleSubmit: (getField: (name: string) => string) => unknown) => (event: Event) => {
    event.preventDefault()
    const formData = new FormData(event.currentTarget as HTMLFormElement)
    handleSubmit((name) => String(formData.get(name) ?? ''))
  }

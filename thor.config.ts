export { default } from './actors/shop/index.ts'

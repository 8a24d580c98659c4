/** The category tree: category, subcategory, and product type with its typical price in won. */
const CATEGORY_TREE: Record<string, Record<string, Record<string, number>>> = {
  식품: {
    과일: { 사과: 30_000, 감귤: 18_000, 샤인머스캣: 25_000 },
    반찬: { 포기김치: 28_000, 조미김: 12_000, 명란젓: 16_000 },
    음료: { 원두커피: 19_000, 보리차: 6000, 유자차: 9000 },
  },
  패션: {
    의류: { 티셔츠: 19_000, 청바지: 45_000, 패딩: 140_000 },
    신발: { 운동화: 69_000, 구두: 110_000, 슬리퍼: 14_000 },
  },
  디지털: {
    컴퓨터: { 노트북: 1_100_000, 모니터: 240_000, 키보드: 55_000 },
    음향: { 이어폰: 79_000, 스피커: 95_000, 헤드폰: 180_000 },
  },
  리빙: {
    주방: { 프라이팬: 32_000, 밀폐용기: 15_000, 전기밥솥: 210_000 },
    가구: { 책상: 130_000, 의자: 89_000, 매트리스: 290_000 },
  },
  뷰티: {
    스킨케어: { 수분크림: 24_000, 선크림: 17_000, 마스크팩: 11_000 },
    헤어: { 샴푸: 13_000, 트리트먼트: 15_000, 드라이어: 59_000 },
  },
}

/** The leaves of the category tree. The first is apples, the type of product 1. */
export const PRODUCT_TYPES = Object.entries(CATEGORY_TREE).flatMap(([category, subcategories]) =>
  Object.entries(subcategories).flatMap(([subcategory, prices]) =>
    Object.entries(prices).map(([name, price]) => ({ name, price, path: [category, subcategory, name] })),
  ),
)

const splitList = (text: string) => text.split(', ')

export const BRANDS = splitList(
  '가온, 누리, 다솜, 라온, 마루, 바람결, 새벽별, 아람, 온새미, 초록뜰, 푸른솔, 한울',
)
export const SELLER_SUFFIXES = splitList('상회, 마켓, 스토어, 유통, 상사, 공방, 직영점, 몰')
export const CITIES = splitList('서울, 부산, 대구, 인천, 광주, 대전, 수원, 전주, 강릉, 제주, 청송')
export const NAME_PREFIXES = splitList('프리미엄, 실속형, 인기, 신상품, 베스트, 한정판, 고급, 데일리')
export const NAME_SUFFIXES = splitList('단품, 1+1, 선물 세트, 기획 세트, 특가, 당일 발송')
export const OPTION_NAMES = splitList('기본, 선물 포장, 2개 묶음, 3개 묶음')
export const PROMOTION_NAMES = splitList('타임딜, 주말 특가, 브랜드 위크, 시즌 오프, 오늘의 발견, 감사제')
export const DESCRIPTION = '꼼꼼하게 검수한 뒤 정성껏 포장해 보내 드립니다. '

"""A memory is found by another form of its words, by its exact names, and by its day."""

from tests.support import one, texts
from tests.texts import rows

# A query, its memory, and one that must not be taken for it.
FOUND = [
    ("Что с машиной?", "Мы купили новую машину в кредит.", "Вчера я гулял с собакой."),
    ("Lodz", "The factory is in Łódź.", "The vineyard is in Lodi."),
    ("Tromso", "Our cabin is near Tromsø.", "Their farm is near Trondheim."),
    (
        "What changed in 2.3.1?",
        "Version 2.3.1 fixes the login.",
        "Version 2.1.3 changed the cache.",
    ),
    ("version 2.1.3", "Version 2.1.3 changed the cache.", "Version 2.3.1 fixes the login."),
    ("10.0.1.2", "The printer is at 10.0.1.2.", "The router is at 10.0.2.1."),
    ("Who writes C#?", "Mara writes C# at work.", "Ivo writes C++."),
    ("Who writes C++?", "Ivo writes C++.", "Mara writes C# at work."),
    ("customer balance", "fetchCustomerBalance times out.", "The bank closes at five."),
    ("parseInvoiceDate", "parse_invoice_date drops the year.", "The date of the party is set."),
    ("Who hikes?", "Noor went hiking.", "Noor went home."),
    ("faturalarımı", "Dün faturayı ödedim.", "Fatma yarın geliyor."),
    ("Wo ist die Rechnung?", "Alle Rechnungen liegen im Ordner.", "Wo ist die Katze, wo ist sie?"),
    ("أين السيارة؟", "ذهبت بسيارتي إلى العمل", "ذهبت إلى السوق"),
    ("mẹ", "Mẹ tôi thích trà.", "Quả me rất chua."),
]


def test_the_right_memory_comes_first(tenant, store):
    store.remember_many(rows(dict.fromkeys(text for _, *texts in FOUND for text in texts)))
    app, right = tenant.sql("app"), {query: text for query, text, _ in FOUND}
    assert {q: one(app, "SELECT min(text) FROM memfw.recall(%s, 1)", q) for q in right} == right
    assert {query: store.recall(query).hits[0].text for query in right} == right
    assert store.verify().ok


def test_a_word_that_a_memory_has_brings_no_look_alike(tenant, store):
    store.remember_many(rows(["Christine sails.", "Christoph rows.", "My password is long."]))
    app, found = tenant.sql("app"), "SELECT ARRAY(SELECT text FROM memfw.recall(%s))"
    assert one(app, found, "Christine") == ["Christine sails."]
    assert one(app, found, "Where is the passport?") == []


def test_a_query_loses_the_stop_words_of_its_own_language_only(tenant, store):
    store.remember_many(rows(["The war ended in spring.", "Der Zug kam spät."]))
    app, found = tenant.sql("app"), "SELECT ARRAY(SELECT text FROM memfw.recall(%s))"
    assert one(app, found, "Wo war der Zug?") == ["Der Zug kam spät."]
    for query in ("war", "war memorial", "When was the war?"):
        assert one(app, found, query) == ["The war ended in spring."]


def test_a_chinese_word_is_found(store):
    store.remember_many(rows(["我们每周五备份数据库", "他的猫喜欢晒太阳", "明天下午去机场"]))
    assert texts(store.recall("备份", k=1)) == ["我们每周五备份数据库"]

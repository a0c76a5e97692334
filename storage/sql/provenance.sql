-- Which models served a run's answers, and how old those answers are.
SELECT served_model, cached, count(*) AS answers, min(created_at) AS oldest, max(created_at) AS newest
FROM answers JOIN responses ON responses.id = answers.response
GROUP BY ALL
ORDER BY answers DESC, served_model

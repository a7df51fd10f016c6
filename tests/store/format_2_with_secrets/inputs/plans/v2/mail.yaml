host: mail.example.com
password: made_up*third-Lm3
url: postgres://app:made-up-pw81@db.example.com/other
retries: 4
